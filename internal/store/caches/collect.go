package caches

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

const (
	// keepUnused is how long a project's caches outlive its last run.
	keepUnused = 30 * 24 * time.Hour
	// A run's end waits for a fifth of the run's time, within these bounds. The next one goes on from there.
	minWait, maxWait = 50 * time.Millisecond, 10 * time.Second
	// minGrowth is what each run, and each second of it, is taken to have added. The file system's own count misses
	// what was added while something else was deleted.
	minGrowth = 1 << 20

	raiseLimit = `raise "filesystem": {"cacheLimit": SIZE} in your settings.json; cordon cache list shows what takes the room`
)

// collector holds the stores to the limit, at the end of a run.
type collector struct {
	stores, trash fsat.Dir
	limit         int64
	// own is the store of the run's project.
	own    string
	budget budget
	// surveying says that the sizes are those of a survey that has just ended. If not, a store may have shrunk since.
	surveying bool
	// unsure is set when a project's state would have gone, had its size been certain.
	unsure bool
	notes  []error
}

// afterRun accounts for a run during which the file system grew by so many bytes, and returns what to tell the user.
func (c *collector) afterRun(lasted time.Duration, grew int64) []error {
	t := updateTotal(c.stores, func(t *total) { t.growth += max(grew, minGrowth*int64(1+lasted.Seconds())) })
	if !t.unfinished && t.measured <= c.limit && !t.needsSurvey(c.limit) {
		return nil
	}
	c.budget.deadline = time.Now().Add(min(max(lasted/5, minWait), maxWait))
	if err := c.collect(); err != nil && !errors.Is(err, errOutOfTime) {
		c.notes = append(c.notes, fault.WithFix(fmt.Errorf("cannot hold the private caches to their limit: %w", err),
			"cordon cache clean --all"))
	}
	return c.notes
}

func (c *collector) collect() (err error) {
	if c.trash, err = c.stores.Make(trashName); err != nil {
		return err
	}
	defer state.Release(c.trash)
	if state.Lock(c.trash, unix.LOCK_EX|unix.LOCK_NB) != nil {
		return nil // another run is at it
	}
	// A survey that an earlier run began does not count what this one has added.
	t, err := c.round()
	if err == nil && t.needsSurvey(c.limit) {
		_, err = c.round()
	}
	return err
}

// round starts or resumes a survey, if one is due, and evicts. It returns the new total.
func (c *collector) round() (t total, err error) {
	t = updateTotal(c.stores, func(t *total) {
		if !t.unfinished && t.needsSurvey(c.limit) {
			t.growth, t.began, t.unfinished = 0, time.Now().UnixNano(), true
		}
	})
	c.surveying, c.unsure = t.unfinished, false
	var projects []*project
	if err = emptyTrash(c.trash, &c.budget); err == nil {
		projects, err = survey(c.stores, time.Unix(0, t.began), &c.budget)
	}
	if err == nil {
		err = c.evict(projects)
		t.measured = sum(projects, (*project).size)
		err = errors.Join(err, emptyTrash(c.trash, &c.budget))
	}
	return updateTotal(c.stores, func(now *total) {
		now.measured, now.unfinished = t.measured, errors.Is(err, errOutOfTime)
		if c.unsure {
			now.growth = c.limit
		}
	}), err
}

// evict moves to the trash what is too old or too much. The projects come least recently used first.
func (c *collector) evict(projects []*project) (err error) {
	var sharing []*project
	for _, p := range projects {
		err = errors.Join(err, c.expire(p), c.evictOversized(p))
		// Nothing that the others lose would make room for it.
		if p.size() <= c.limit {
			sharing = append(sharing, p)
		}
	}
	if sum(sharing, (*project).size) <= c.limit {
		return err
	}
	for _, p := range sharing {
		// Room to grow spares the next runs a survey, but is not worth the caches that were just used.
		goal := c.limit / 5 * 4
		if p.name == c.own {
			goal = c.limit
		}
		if sum(sharing, (*project).size) > goal {
			err = errors.Join(err, c.dropCaches(p))
		}
	}
	// Caches that are in use can go later, so they cost nobody their state.
	for _, p := range sharing {
		if p.name != c.own && sum(sharing, func(p *project) int64 { return p.State }) > c.limit {
			err = errors.Join(err, c.dropAll(p))
		}
	}
	return err
}

func sum(projects []*project, of func(*project) int64) (bytes int64) {
	for _, p := range projects {
		bytes += of(p)
	}
	return bytes
}

// expire drops the caches of a project that has long been unused, and its state too if its folder has gone.
func (c *collector) expire(p *project) error {
	if time.Since(p.lastUse) < keepUnused {
		return nil
	}
	if _, err := os.Lstat(p.project); errors.Is(err, os.ErrNotExist) {
		return unlessBusy(discard(c.stores, c.trash, p))
	}
	return c.dropCaches(p)
}

// evictOversized deals with a project that passes the limit alone.
func (c *collector) evictOversized(p *project) error {
	if p.size() <= c.limit {
		return nil
	}
	if p.State > c.limit && p.name != c.own {
		return errors.Join(c.dropAll(p), c.dropCaches(p))
	}
	if p.State > c.limit && c.surveying {
		c.tell("this project's private home takes %s, over the limit of %s; the next run in another project removes it",
			SizeText(p.State), SizeText(c.limit))
	}
	return c.dropCaches(p)
}

func (c *collector) dropCaches(p *project) error {
	size := p.Caches
	if size == 0 {
		return nil
	}
	err := discardCaches(c.stores, c.trash, p)
	if err == nil && p.name == c.own && p.State <= c.limit {
		c.tell("removed this project's private caches (%s), to stay within the limit of %s", SizeText(size), SizeText(c.limit))
	}
	return unlessBusy(err)
}

func (c *collector) dropAll(p *project) error {
	if p.inUse {
		return nil
	}
	if !c.surveying || !p.Began.After(p.lastUse) {
		c.unsure = true
		return nil
	}
	size := p.State
	err := discard(c.stores, c.trash, p)
	if err == nil && size > 0 {
		c.tell("removed the private home of %s (%s), to stay within the limit of %s",
			cmp.Or(p.project, "an unknown project"), SizeText(size), SizeText(c.limit))
	}
	return unlessBusy(err)
}

func (c *collector) tell(format string, words ...any) {
	note := fmt.Sprintf(format, words...)
	if !slices.ContainsFunc(c.notes, func(told error) bool { return told.Error() == note }) {
		c.notes = append(c.notes, fault.New(note, raiseLimit))
	}
}

// unlessBusy excuses a store that is in use, or that someone else has just removed.
func unlessBusy(err error) error {
	if errors.Is(err, errInUse) {
		return nil
	}
	return unlessAbsent(err)
}
