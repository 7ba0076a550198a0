package guard

import (
	"errors"
	"strconv"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/git"
)

func (g *Guard) snapshotGit(dirs []git.Directory) {
	for _, dir := range dirs {
		g.gitDirs = append(g.gitDirs, dir.Snapshot())
	}
}

// renewSnapshots takes what the host has done to the git directories during a pause for the user's.
func (g *Guard) renewSnapshots() {
	for i, dir := range g.gitDirs {
		g.gitDirs[i] = dir.Snapshot()
	}
}

// auditGit quarantines what a command with no broker must not leave in its git directories.
func (g *Guard) auditGit() (err error) {
	for _, dir := range g.gitDirs {
		err = errors.Join(err, dir.Audit(g.untracked, g.takeFromGit))
	}
	return err
}

// saveStandIns is for a journal before version 3, whose run had a copy of each git directory's loose files.
// Those may be newer than the real ones, and nobody has vetted them.
func (g *Guard) saveStandIns(dirs []git.Directory) error {
	if len(dirs) == 0 {
		return nil
	}
	g.snapshotGit(dirs) // its logs were the real ones, and may hold a link
	scratch, err := g.runs.Sub(g.id + scratchSuffix)
	if fsat.Absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer scratch.Close()
	const why = "it is an earlier cordon's copy of that folder, whose HEAD, index and packed-refs may be the newer ones"
	for i, dir := range dirs {
		name := "git" + strconv.Itoa(i)
		if info, _ := scratch.Stat(name); info.Exists() {
			err = errors.Join(err, g.quarantine.Move(scratch, name, dir.Dir+".killed", why, ""))
		}
	}
	return err
}
