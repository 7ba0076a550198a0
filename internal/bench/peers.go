package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// peers times the sandboxes of two coding agents, as scripts/install-peers left them. Each may
// write the workspace, has no network, and uses the real bubblewrap.
func peers(s *scene) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	// Node finds packages only in a folder of this name.
	dir := s.dir + "/node_modules"
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.CopyFS(dir, os.DirFS(cache+"/cordon-dev/peers/node_modules")); err != nil {
		return fmt.Errorf("run scripts/install-peers: %w", err)
	}
	// Its npm launcher starts Node first, so the program itself is timed too.
	native, _ := filepath.Glob(dir + "/@openai/codex-linux-*/vendor/*/bin/codex") // the pattern is well formed
	if len(native) != 1 {
		return fmt.Errorf("found %d codex programs in %s", len(native), dir)
	}
	defer func() { _ = s.shell(s.home, "rm -r .codex .srt-settings.json") }()
	if err := s.shell(s.home, `mkdir .codex; sync -f .; echo '{"network": {"allowedDomains": [], "deniedDomains": []},
		"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}' >.srt-settings.json`); err != nil {
		return err
	}
	sandbox := strings.Fields("sandbox -P :workspace -- true")
	srt := s.in([]string{dir + "/.bin/srt", "true"})
	srt.env = []string{"TMPDIR=" + s.dir} // each run leaves a socket there
	t, err := s.race(40, s.in(cordon, nothing), s.in(native, sandbox), s.in([]string{dir + "/.bin/codex"}, sandbox), srt)
	if err != nil {
		return err
	}
	row("true: codex sandbox, the program itself / cordon", t[1], t[0], "ms", "goal: at least 7")
	row("true: codex sandbox, as npm installs it / cordon", t[2], t[0], "ms", "goal: at least 7")
	row("true: sandbox-runtime / cordon", t[3], t[0], "ms", "goal: at least 40")
	return nil
}
