package git

import (
	"bytes"
	"errors"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/profiles"
)

// Redactor takes the secrets out of a config, and puts them back.
type Redactor interface {
	Redact(config []byte) []byte
	// Restore returns config with the changes that lead from shown, which stands for it, to edited.
	Restore(config, shown, edited []byte) ([]byte, error)
}

// copyGate serves the configs that hold a secret, over each of which a copy is mounted. A rename would lift that mount,
// so the real file is written in place, under git's own lock, and then the copy.
type copyGate struct {
	*Gate
	redactor  Redactor
	recorders writes.Recorders
}

var errStaleCopy = errors.New("it was changed outside at that moment")

// CopyGate returns the gate that must come before g, if the Rules have Copies. The recorders are one command's.
func (g *Gate) CopyGate(redactor Redactor, recorders writes.Recorders) writes.Gate {
	return copyGate{g, redactor, recorders}
}

// Check implements writes.Gate.
func (g copyGate) Check(c *writes.Change) writes.Decision {
	if c.Op == writes.Create && c.Name == "config.lock" {
		g.refresh(path.Dir(c.Path) + "/config") // git reads it next
	}
	if c.Op != writes.Rename || g.rules.Copies[c.Path] == "" {
		return writes.Decision{}
	}
	decision := g.Gate.Check(c)
	if decision.Instead == nil {
		return decision
	}
	return writes.Decision{Deferred: func() (int, error) { return -1, g.install(c) }}
}

// refresh brings a copy up to date with a config that another run, or an editor, has written in place.
// If it cannot, install refuses.
func (g copyGate) refresh(config string) {
	if g.rules.Copies[config] == "" {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now, err := fsat.Host.ReadFile(config, maxConfig)
	if err == nil && !bytes.Equal(now, g.copied[config]) && overwrite(fsat.Host, g.rules.Copies[config], g.redactor.Redact(now)) == nil {
		g.copied[config] = now
	}
}

func (g copyGate) install(c *writes.Change) error {
	// c.Dir has the copy at that name.
	host, err := fsat.Host.Sub(path.Dir(c.Path))
	if err != nil {
		return err
	}
	defer host.Close()
	write := writes.Change{Op: writes.Open, Place: c.Place, Flags: unix.O_WRONLY, Caller: c.Caller}
	write.Dir = host
	if write.Info, err = host.Stat(c.Name); err != nil {
		return err
	}
	if write.Info.Links > 1 {
		return g.refuse(c.Path, errors.New("it holds a secret, and has other hard links, which would change too"))
	}
	edited, err := c.From.Dir.ReadFile(c.From.Name, maxConfig)
	if err != nil {
		return err
	}
	config, err := g.restore(c.Path, host, edited)
	if err != nil {
		return err
	}
	if err := g.recorders.Record(&write, func() error { return overwrite(host, c.Name, config) }); err != nil {
		return err
	}
	g.mu.Lock()
	if overwrite(fsat.Host, g.rules.Copies[c.Path], edited) == nil { // or else the next lock tries again
		g.copied[c.Path] = config
	}
	g.mu.Unlock()
	unlock := writes.Change{Op: writes.Unlink, Place: c.From, Caller: c.Caller}
	return g.recorders.Record(&unlock, func() error { return unix.Unlinkat(int(c.From.Dir), c.From.Name, 0) })
}

// restore returns the vetted text for the real config in dir.
func (g copyGate) restore(config string, dir fsat.Dir, edited []byte) ([]byte, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	old, err := dir.ReadFile(path.Base(config), maxConfig)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(old, g.copied[config]) {
		return nil, &writes.Refusal{Path: config, Rule: errStaleCopy.Error()}
	}
	shown, err := fsat.Host.ReadFile(g.rules.Copies[config], maxConfig)
	if err != nil {
		return nil, err
	}
	restored, err := g.redactor.Restore(old, shown, edited)
	if err != nil {
		return nil, g.refuse(config, err)
	}
	if restored, err = vetConfigAt(site{location: location{dir: path.Dir(config), name: "config"}}, dir, restored); err != nil {
		return nil, refusal(config, err)
	}
	return restored, nil
}

func (copyGate) refuse(config string, why error) error {
	return &writes.Refusal{Path: config, Rule: why.Error(), Fix: profiles.Fix{{Name: string(profiles.Expose), Value: config}}}
}

// overwrite changes a config in place. Blank lines cover the rest of the old text,
// so the file is whole after the one write, whenever cordon is killed.
func overwrite(dir fsat.Dir, name string, text []byte) error {
	fd, err := dir.Open(name, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	info, err := fsat.Dir(fd).Stat("")
	if size := int64(len(text)); err == nil && size > info.Size {
		// The same first for a text that grows, so that a full disk fails before anything is lost.
		_, err = file.WriteAt(bytes.Repeat([]byte("\n"), int(size-info.Size)), info.Size)
	}
	if err == nil {
		padding := bytes.Repeat([]byte("\n"), max(0, int(info.Size)-len(text)))
		_, err = file.WriteAt(append(text[:len(text):len(text)], padding...), 0)
	}
	if err == nil {
		err = file.Truncate(int64(len(text)))
	}
	return errors.Join(err, file.Close())
}
