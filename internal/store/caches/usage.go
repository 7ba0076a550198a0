package caches

import (
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

const (
	usageName    = "usage"
	usageVersion = 1
	// maxMeasuredDepth bounds the descriptors of a walk.
	maxMeasuredDepth = 256
	// minSteps is how many files any budget lasts for, so that work goes on however slow the machine is.
	minSteps = 2000
)

// budget is the time that a walk may take. The zero budget has no end.
type budget struct {
	deadline time.Time
	steps    int
}

var errOutOfTime = errors.New("out of time")

// step is called before each file.
func (b *budget) step() error {
	b.steps++
	if b.steps > minSteps && !b.deadline.IsZero() && time.Now().After(b.deadline) {
		return errOutOfTime
	}
	return nil
}

// usage is the disk that a store takes, in bytes.
type usage struct {
	Version int   `json:"version"`
	Caches  int64 `json:"caches"`
	State   int64 `json:"state"`
	// Began is when the measuring did.
	Began time.Time `json:"began"`
	// Next is the path in the store at which it goes on. It is empty once the sums are whole.
	Next []byte `json:"next,omitempty"`
}

func readUsage(store fsat.Dir) (u usage) {
	data, err := store.ReadFile(usageName, maxRecord)
	if err != nil || json.Unmarshal(data, &u) != nil || u.Version != usageVersion {
		return usage{}
	}
	return u
}

func (u usage) write(store fsat.Dir) {
	u.Version = usageVersion
	if data, err := json.Marshal(u); err == nil {
		_ = replaceFile(store, usageName, data) // a full disk must not stop the clean-up, and it can be measured again
	}
}

// project is what is known of one store.
type project struct {
	name string
	record
	usage
	lastUse time.Time
	inUse   bool
}

func (p *project) size() int64 { return p.Caches + p.State }

// survey describes all stores, least recently used first. It measures those that may have changed since they were
// last measured, unless that began after since.
func survey(stores fsat.Dir, since time.Time, b *budget) (projects []*project, err error) {
	entries, err := stores.List(fsat.NoLimit)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if e.Type != unix.S_IFDIR || e.Name == trashName {
			continue
		}
		p, err := describe(stores, e.Name, since, b)
		if fsat.Absent(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		projects = append(projects, p)
	}
	slices.SortFunc(projects, func(a, b *project) int { return a.lastUse.Compare(b.lastUse) })
	return projects, nil
}

func describe(stores fsat.Dir, name string, since time.Time, b *budget) (*project, error) {
	store, err := stores.Sub(name)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	p := &project{name: name, lastUse: lastUse(store), record: readRecord(store), usage: readUsage(store)}
	idle, err := lockIdle(stores, name)
	if err == nil {
		state.Release(idle)
	}
	p.inUse = errors.Is(err, errInUse)
	// A time in the future is that of a clock which has since been set back.
	outdated := p.Began.Before(since) && (p.inUse || !p.Began.After(p.lastUse)) || p.Began.After(time.Now())
	if outdated {
		p.usage = usage{Began: time.Now()}
	} else if p.Next == nil {
		return p, nil
	}
	m := meter{project: p, budget: b}
	resume := strings.FieldsFunc(string(p.Next), func(r rune) bool { return r == '/' })
	p.Next = nil
	err = m.walk(store, "", false, resume)
	p.write(store)
	return p, err
}

// meter adds up a store's files. Sandboxes may be changing them, so what goes or cannot be read is passed over.
type meter struct {
	*project
	budget *budget
}

// walk measures the folder dir, whose path in the store is folder. It starts at the names in resume.
func (m meter) walk(dir fsat.Dir, folder string, isCache bool, resume []string) error {
	names, _ := listNames(dir)
	slices.Sort(names)
	if len(resume) > 0 {
		first, _ := slices.BinarySearch(names, resume[0])
		names = names[first:]
	}
	for _, name := range names {
		var below []string
		if len(resume) > 0 && name == resume[0] {
			below = resume[1:]
		}
		if err := m.visit(dir, path.Join(folder, name), isCache, below); err != nil {
			return err
		}
	}
	return nil
}

// visit measures one entry of dir. If resume is not empty, it is a folder that has itself been counted.
func (m meter) visit(dir fsat.Dir, entry string, isCache bool, resume []string) error {
	name, depth := path.Base(entry), strings.Count(entry, "/")
	isWork := depth == 2 && strings.HasPrefix(name, "work") && strings.HasPrefix(entry, stackPrefix) &&
		strings.Contains(entry, "/slot")
	if isWork || entry == usageName || entry == recordName {
		return nil // a launch clears the closed folders of an overlay's own, and must not find their modes changing
	}
	if len(resume) == 0 && m.budget.step() != nil {
		m.Next = []byte(entry)
		return errOutOfTime
	}
	info, _ := dir.Stat(name)
	isCache = isCache || depth == 0 && !isPrivate(name) || info.IsDir() && slices.Contains(m.disposable, entry)
	if len(resume) == 0 {
		m.add(info, isCache)
	}
	if !info.IsDir() || depth >= maxMeasuredDepth {
		return nil
	}
	sub, release, err := dir.OpenToRead(name)
	if err != nil {
		return nil
	}
	defer release()
	return m.walk(sub, entry, isCache, resume)
}

func (m meter) add(info fsat.Info, isCache bool) {
	size := info.Allocated
	// Layers share files by hard links, and so do some tools' stores.
	if !info.IsDir() && info.Links > 1 {
		size /= int64(info.Links)
	}
	if isCache {
		m.Caches += size
	} else {
		m.State += size
	}
}
