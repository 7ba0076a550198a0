//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// disk is a model of the weakest file system that POSIX allows. It logs each write to a tree, and can
// rebuild the tree with any of the writes missing that were not synced:
//
//   - A file's contents, and its metadata, are on disk once that file is synced.
//   - A name is on disk once its directory is synced. Syncing the file does not do that.
//   - A rename is whole or missing, and is on disk once both directories are synced.
//   - Nothing else keeps any order.
type disk struct {
	w   *world
	top string
	// start is the tree before the first write, and now as it was last seen. A new inode joins start empty.
	start, now map[inodeID]inode
	writes     []write
	// clock counts writes and syncs.
	clock int
	// pins keep inode numbers from being used again.
	pins []int
}

type inodeID struct{ device, number uint64 }

type inode struct {
	metadata
	// contents is a link's target too.
	contents string
	entries  map[string]inodeID
}

type metadata struct {
	mode, uid, gid uint32
	modified       unix.Timespec
	attributes     map[string]string
}

type write struct {
	// made is the clock at the write, and synced at the sync that covered the last inode in unsynced.
	made, synced int
	unsynced     []inodeID
	isContents   bool
	redo         func(tree map[inodeID]inode)
}

func (w *world) watchDisk(top string) *disk {
	d := &disk{w: w, top: top}
	w.t.Cleanup(d.unpin)
	d.now = d.scan()
	d.start = cloneTree(d.now)
	return d
}

func (d *disk) unpin() {
	for _, fd := range d.pins {
		_ = unix.Close(fd)
	}
	d.pins = nil
}

func cloneTree(tree map[inodeID]inode) map[inodeID]inode {
	clone := maps.Clone(tree)
	for id, node := range clone {
		node.entries = maps.Clone(node.entries)
		clone[id] = node
	}
	return clone
}

// scan reads the tree. A sandbox may be changing it, so what vanishes is passed over.
func (d *disk) scan() map[inodeID]inode {
	tree := map[inodeID]inode{}
	var visit func(path string) (inodeID, bool)
	visit = func(path string) (inodeID, bool) {
		// It is pinned before it is looked at, or its number could go to a file of another type in between.
		fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return inodeID{}, false
		}
		var stat unix.Stat_t
		d.w.must(unix.Fstat(fd, &stat))
		id := inodeID{stat.Dev, stat.Ino}
		if _, known := d.start[id]; known || stat.Mode&unix.S_IFMT == unix.S_IFSOCK {
			d.w.must(unix.Close(fd))
		} else {
			d.pins = append(d.pins, fd)
		}
		if stat.Mode&unix.S_IFMT == unix.S_IFSOCK {
			return inodeID{}, false
		}
		node := inode{metadata: metadata{stat.Mode, stat.Uid, stat.Gid, stat.Mtim, attributesOf(path)}}
		switch stat.Mode & unix.S_IFMT {
		case unix.S_IFLNK:
			node.contents, _ = os.Readlink(path)
		case unix.S_IFREG:
			data, _ := os.ReadFile(path)
			node.contents = string(data)
		case unix.S_IFDIR:
			node.entries = map[string]inodeID{}
			entries, _ := os.ReadDir(path)
			for _, entry := range entries {
				if child, there := visit(path + "/" + entry.Name()); there {
					node.entries[entry.Name()] = child
				}
			}
		}
		tree[id] = node
		return id, true
	}
	visit(d.top)
	return tree
}

func (d *disk) log(isContents bool, redo func(map[inodeID]inode), unsynced ...inodeID) {
	d.clock++
	logged := write{made: d.clock, unsynced: unsynced, isContents: isContents, redo: redo}
	if len(unsynced) == 0 {
		logged.synced = d.clock
	}
	d.writes = append(d.writes, logged)
}

// look logs what has changed since the last look. After a rename, the changed names are one write.
func (d *disk) look(renamed bool) {
	tree := d.scan()
	var folders []inodeID
	var renames []func(map[inodeID]inode)
	ids := slices.SortedFunc(maps.Keys(tree), func(a, b inodeID) int { return int(a.number - b.number) })
	for _, id := range ids {
		node := tree[id]
		kind := node.mode & unix.S_IFMT
		if _, known := d.now[id]; !known {
			empty := inode{metadata: node.metadata, entries: map[string]inodeID{}}
			if kind == unix.S_IFLNK {
				empty.contents = node.contents
			}
			d.start[id], d.now[id] = empty, empty
		}
		was := d.now[id]
		syncedBy := []inodeID{id}
		if kind != unix.S_IFREG && kind != unix.S_IFDIR { // no call syncs those
			syncedBy = nil
		}
		if node.contents != was.contents {
			d.log(true, func(t map[inodeID]inode) { t[id] = inode{t[id].metadata, node.contents, nil} }, id)
		}
		if fmt.Sprint(node.metadata) != fmt.Sprint(was.metadata) {
			d.log(false, func(t map[inodeID]inode) { t[id] = inode{node.metadata, t[id].contents, t[id].entries} }, syncedBy...)
		}
		for _, name := range changedNames(was.entries, node.entries) {
			redo := func(t map[inodeID]inode) { t[id].entries[name] = node.entries[name] }
			if renamed {
				folders, renames = append(folders, id), append(renames, redo)
			} else {
				d.log(false, redo, id)
			}
		}
		d.now[id] = node
	}
	if len(renames) > 0 {
		d.log(false, func(t map[inodeID]inode) {
			for _, redo := range renames {
				redo(t)
			}
		}, folders...)
	}
}

func changedNames(was, now map[string]inodeID) []string {
	names := slices.Concat(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(now)))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return was[name] == now[name] })
}

func (d *disk) sync(covers func(inodeID) bool) {
	d.look(false)
	d.clock++
	for i := range d.writes {
		logged := &d.writes[i]
		logged.unsynced = slices.DeleteFunc(logged.unsynced, covers)
		if logged.synced == 0 && len(logged.unsynced) == 0 {
			logged.synced = d.clock
		}
	}
}

// afterCut returns the tree after a power cut at a time of the clock. survives chooses among the writes that were not synced.
func (d *disk) afterCut(at int, survives func(write) bool) map[inodeID]inode {
	tree := cloneTree(d.start)
	for _, logged := range d.writes {
		if logged.made <= at && (logged.synced != 0 && logged.synced <= at || survives(logged)) {
			logged.redo(tree)
		}
	}
	return tree
}

// walk visits what can be reached in a tree, parents first. A name that was removed leads to the zero inodeID.
func (d *disk) walk(tree map[inodeID]inode, visit func(path string, id inodeID)) {
	var stat unix.Stat_t
	d.w.must(unix.Lstat(d.top, &stat))
	var descend func(path string, id inodeID)
	descend = func(path string, id inodeID) {
		visit(path, id)
		for _, name := range slices.Sorted(maps.Keys(tree[id].entries)) {
			if child := tree[id].entries[name]; child != (inodeID{}) {
				descend(path+"/"+name, child)
			}
		}
	}
	descend(d.top, inodeID{stat.Dev, stat.Ino})
}

// fingerprint is equal for trees that differ at most in their times.
func (d *disk) fingerprint(tree map[inodeID]inode) string {
	var text strings.Builder
	d.walk(tree, func(path string, id inodeID) {
		fmt.Fprintln(&text, path, id, tree[id].mode, tree[id].attributes, tree[id].contents)
	})
	return text.String()
}

// restore replaces the real files by a tree. Folders that are mount points stay.
func (d *disk) restore(tree map[inodeID]inode) {
	entries, err := os.ReadDir(d.top)
	d.w.must(err)
	for _, entry := range entries {
		_ = os.RemoveAll(d.top + "/" + entry.Name()) // which empties a mount point
	}
	type placed struct {
		path string
		node inode
	}
	var made []placed
	first := map[inodeID]string{}
	d.walk(tree, func(path string, id inodeID) {
		node := tree[id]
		switch kind := node.mode & unix.S_IFMT; {
		case kind == unix.S_IFDIR:
			d.w.must(os.MkdirAll(path, 0o700))
		case first[id] != "":
			d.w.must(os.Link(first[id], path))
		case kind == unix.S_IFLNK:
			d.w.must(os.Symlink(node.contents, path))
		default:
			d.w.must(unix.Mknod(path, node.mode, 0))
		}
		if first[id] == "" && node.mode&unix.S_IFMT == unix.S_IFREG {
			d.w.must(writeWithoutForking(path, node.contents))
		}
		first[id], made = path, append(made, placed{path, node})
	})
	for _, p := range made {
		d.w.must(os.Lchown(p.path, int(p.node.uid), int(p.node.gid)))
		for name, value := range p.node.attributes {
			d.w.must(unix.Lsetxattr(p.path, name, []byte(value), 0))
		}
		if p.node.mode&unix.S_IFMT != unix.S_IFLNK {
			d.w.must(unix.Chmod(p.path, p.node.mode&^unix.S_IFMT))
		}
		d.w.must(unix.UtimesNanoAt(unix.AT_FDCWD, p.path, []unix.Timespec{p.node.modified, p.node.modified}, unix.AT_SYMLINK_NOFOLLOW))
	}
}

// writeWithoutForking keeps another test's child from inheriting the descriptor, which cordon would take for a writer.
func writeWithoutForking(path, contents string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(contents), 0o600)
}
