package broker

import (
	"errors"
	gopath "path"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/workspace/tmpfiles"
	"github.com/cordon/cordon/internal/workspace/writes"
	"github.com/cordon/cordon/profiles"
)

// In the Shared area the command has what it made. All else there counts as read-only, and so is left to Landlock.

func (c *call) disown(p *place) { p.rule, c.area = plan.WriteRule{}, plan.ReadOnly }

// checkSharedName follows the locating of an entry of the Shared area, whose folder is described.
func (c *call) checkSharedName(p *place, folder fsat.Info) {
	entry, _ := p.Dir.Stat(p.Name) // if that fails, so will the call
	if !c.plan.TakesEntries(gopath.Dir(p.inside), folder) || !c.plan.MayHave(p.inside, entry) {
		c.disown(p)
	}
}

// checkSharedFile follows the locating of a file of the Shared area.
func (c *call) checkSharedFile(p *place, f found) {
	switch {
	case c.plan.Reads.Made.Has(p.inside, p.Info):
	case c.kind == open && c.plan.TakesEntries(p.inside, p.Info): // for O_TMPFILE
	case p.Info.Links == 0 && c.isOpenForWriting(f):
		p.nameless = true
	default:
		c.disown(p)
	}
}

// changeShared makes a change in the Shared area by calling act, and keeps the list of the command's files.
func (c *call) changeShared(op writes.Op, at, from *place, act func() error) error {
	made := c.plan.Reads.Made
	// Another program may have taken a name since it was found free.
	for _, p := range []*place{at, from} {
		if p != nil && p.Info.Exists() && !p.nameless && !made.Has(p.inside, p.Info) {
			return errMoved
		}
	}
	if op >= writes.Create && op <= writes.Link {
		err := made.Make(at.Dir, at.Name, at.inside, act)
		if err != nil {
			c.dropResult()
		}
		if errors.Is(err, tmpfiles.ErrNoBirthTime) {
			fix := profiles.Fix{{Name: string(profiles.Write), Value: at.rule.Root}}
			return &writes.Refusal{Path: at.inside, Rule: err.Error(), Fix: fix}
		}
		return err
	}
	err := act()
	if err == nil && (op >= writes.Unlink || op == writes.Rename && !sameFile(from.Info, at.Info)) {
		made.Unlinked(at.inside, at.Info)
	}
	return err
}
