package objects

import (
	"errors"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	// MaxCommits bounds the commits that are searched: those that refs name, and then their ancestors, the nearest first.
	MaxCommits = 100_000
	// searchTime bounds the time from a History's first question until Release.
	searchTime = 20 * time.Second
	// maxRemembered bounds the paths and versions that are kept from one Release to the next.
	maxRemembered = 1 << 19
)

// History holds the commits that a repository's refs led to at one moment. Since a name fixes an object and all
// that it refers to, nothing that is written later can add to it. It is not safe for concurrent use.
type History struct {
	repo Repository
	head ID
	// commits are those that are known, in the order of the search. Some may be tags.
	commits []ID
	queued  map[ID]bool
	// paths holds what has been found of each. The top is ".".
	paths      map[string]*versions
	remembered int
	store      *store
}

// versions are the different ones that a path has, as far as the search has come.
type versions struct {
	list []Version
	has  map[Version]bool
	// read counts the versions of the folder above that have been looked into; for the top, the commits.
	read int
}

// Snapshot reads the refs, and no object yet.
func Snapshot(repo Repository) *History {
	head, tips := readTips(repo)
	h := &History{repo: repo, head: head, queued: map[ID]bool{}, paths: map[string]*versions{}}
	h.enqueue(tips)
	return h
}

func (h *History) enqueue(ids []ID) {
	for _, id := range ids {
		if !h.queued[id] && len(h.commits) < MaxCommits {
			h.queued[id] = true
			h.commits = append(h.commits, id)
		}
	}
}

// Release closes the files that questions have opened. The next question finds the packs anew.
func (h *History) Release() {
	if h.store == nil {
		return
	}
	// An object may only have been moved, by git gc.
	if h.store.missed || h.remembered > maxRemembered {
		clear(h.paths)
		h.remembered = 0
	}
	h.store.close()
	h.store = nil
}

func (h *History) open() *store {
	if h.store == nil {
		h.store = openStore(h.repo, time.Now().Add(searchTime))
	}
	return h.store
}

// Has reports whether some commit has a version at a clean, relative path for which wanted holds.
func (h *History) Has(name string, wanted func(Version) bool) bool {
	for i := 0; ; i++ {
		version, exists := h.version(name, i)
		if !exists || wanted(version) {
			return exists
		}
	}
}

// version returns the ith version of a path. A folder changes in few commits, so each of its versions is read once.
func (h *History) version(name string, i int) (Version, bool) {
	found := h.paths[name]
	if found == nil {
		found = &versions{has: map[Version]bool{}}
		h.paths[name] = found
		h.remembered++
	}
	for len(found.list) <= i {
		version, err := h.next(name, found.read)
		if errors.Is(err, errEnd) || errors.Is(err, errTimeout) {
			return Version{}, false
		}
		found.read++
		if err == nil && !found.has[version] {
			found.has[version] = true
			found.list = append(found.list, version)
			h.remembered++
		}
	}
	return found.list[i], true
}

var errEnd = errors.New("there are no more commits")

// next returns what a path holds in the ith version of the folder above it.
func (h *History) next(name string, i int) (Version, error) {
	if h.open().isLate() || h.remembered > 2*maxRemembered {
		return Version{}, errTimeout
	}
	if name != "." {
		folder, exists := h.version(path.Dir(name), i)
		if !exists {
			return Version{}, errEnd
		}
		return h.lookup(folder, path.Base(name))
	}
	if i == len(h.commits) {
		return Version{}, errEnd
	}
	top, parents, err := h.readCommit(h.commits[i])
	h.enqueue(parents)
	return top, err
}

// readCommit fails for a tag, and returns what that names.
func (h *History) readCommit(id ID) (top Version, next []ID, err error) {
	o, err := h.open().read(id)
	if err != nil {
		return Version{}, nil, err
	}
	tree, next := parseLinks(o, h.store.hashSize)
	if tree == "" {
		err = errMissing
	}
	return Version{Folder, tree}, next, err
}

func (h *History) lookup(folder Version, name string) (Version, error) {
	if folder.Mode != Folder {
		return Version{}, nil
	}
	o, err := h.open().read(folder.ID)
	if err != nil {
		return Version{}, err
	}
	if o.kind != "tree" {
		return Version{}, errCorrupt
	}
	return findEntry(o.data, name, h.store.hashSize)
}

// HeadHas reports whether the commit that was HEAD has one of these versions at a path.
func (h *History) HeadHas(name string, wanted []Version) bool {
	if h.head == "" {
		return false
	}
	version, _, err := h.readCommit(h.head)
	for part := range strings.SplitSeq(name, "/") {
		if err == nil {
			version, err = h.lookup(version, part)
		}
	}
	return err == nil && slices.Contains(wanted, version)
}
