package broker

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/settings"
)

// openCopy gives the caller what the plan puts in a file's place.
func (c *call) openCopy(f found, path string, rule plan.ReadRule) error {
	// While git has the config locked, what it reads must be the text that the gate will compare its changes with.
	if rule.Repository && (rule.Copy == "" || !exists(path+".lock")) {
		return c.openRedacted(f)
	}
	if rule.Copy == "" {
		return c.openText([]byte(*rule.Content), f.info.Perm())
	}
	copied, err := c.keep(fsat.Host.Open(rule.Copy, unix.O_PATH, 0))
	if err != nil {
		return err
	}
	return c.reopen(copied, c.flags)
}

func exists(path string) bool {
	info, _ := fsat.Host.Stat(path)
	return info.Exists()
}

// openRedacted reads a repository's config afresh, since the host may change it during the run.
func (c *call) openRedacted(f found) error {
	if f.info.Size > git.MaxConfig {
		return unix.EFBIG
	}
	config, err := os.ReadFile(f.file.ProcPath())
	if err != nil {
		return err
	}
	return c.openText(settings.Repository{}.RedactToSize(config), f.info.Perm())
}

func (c *call) openText(text []byte, perm uint32) error {
	memory, err := c.keep(unix.MemfdCreate("cordon-copy", unix.MFD_CLOEXEC))
	if err != nil {
		return err
	}
	if n, err := unix.Write(int(memory), text); err != nil {
		return err
	} else if n < len(text) {
		return unix.ENOMEM
	}
	_ = unix.Fchmod(int(memory), perm&0o666|0o400) // it is our own
	return c.reopen(memory, c.flags)
}
