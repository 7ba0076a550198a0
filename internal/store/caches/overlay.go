package caches

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/mounts"
)

// filtersName is the folder of a store on which each sandbox mounts a tmpfs, for the layers that only it has.
const filtersName = "filters"

// overlay is the mount over one host folder. It can serve several caches, because it costs a launch as much as a dozen
// binds. From the top down, its layers are the run's own, above, those of finished runs, below, and the host's folder.
type overlay struct {
	lower        string
	parts        []string
	above, below filter
}

// filter is a layer in memory, as the operations that make it. Their targets start at the layer's root.
type filter struct {
	ops []mounts.Op
	// made has the kind of each target.
	made map[string]mounts.Kind
}

// add puts a folder, an empty file or a whiteout in the layer, unless that name is taken or is in no folder.
func (f *filter) add(kind mounts.Kind, target string) {
	if _, taken := f.made[target]; taken || target == "" || target == "/" {
		return
	}
	parent := path.Dir(target)
	f.add(mounts.Dir, parent)
	if parent != "/" && f.made[parent] != mounts.Dir {
		return
	}
	if f.made == nil {
		f.made = map[string]mounts.Kind{}
	}
	f.made[target] = kind
	f.ops = append(f.ops, mounts.Op{Kind: kind, Flags: mounts.OnHost, Target: target, Mode: 0o755})
}

// at returns the operations that make the layer at root.
func (f *filter) at(root string) []mounts.Op {
	ops := append(make([]mounts.Op, 0, len(f.ops)+1), hostDir(root))
	for _, op := range f.ops {
		op.Target = root + op.Target
		ops = append(ops, op)
	}
	return ops
}

func hostDir(target string) mounts.Op {
	return mounts.Op{Kind: mounts.Dir, Flags: mounts.OnHost, Target: target, Mode: 0o700}
}

func stackName(lower string) string { return stackPrefix + state.Key(lower) }

// Warm is a cache that starts with the host's contents. Its methods take host paths in it, with no link.
// As on any overlay, deleting a file of the host's hides it until the cache is cleaned, and the host's changes during
// a run may not show. Renaming an older folder, or linking a file into the workspace, fails with EXDEV.
type Warm struct {
	// Source is the host folder to bind on the cache.
	Source  string
	overlay *overlay
}

// LeaveOut keeps the host's file or folder out of the cache. Sandboxes can keep one of their own under that name.
func (w Warm) LeaveOut(path string) { w.overlay.below.add(mounts.Whiteout, w.overlay.part(path)) }

// Hide also keeps out what earlier runs have under that name, which may be a copy of the host's.
func (w Warm) Hide(path string) { w.overlay.above.add(mounts.Whiteout, w.overlay.part(path)) }

// AddMountPoint puts an empty file there for this run. One that the run made would last, and cover the host's.
func (w Warm) AddMountPoint(path string) { w.overlay.above.add(mounts.File, w.overlay.part(path)) }

func (o *overlay) part(path string) string { return strings.TrimPrefix(path, o.lower) }

// SameFilters reports whether two layouts keep the same paths out of their caches. A run with no wall has a nil layout.
func (l *Layout) SameFilters(other *Layout) bool {
	if l == nil || other == nil {
		return l == other
	}
	return slices.EqualFunc(l.overlays, other.overlays, func(a, b *overlay) bool {
		return maps.Equal(a.above.made, b.above.made) && maps.Equal(a.below.made, b.below.made)
	})
}

// mounts returns the operations that mount the overlay on its stack's folder. index tells it from the store's others.
func (o *overlay) mounts(store string, index int, s *stack) (ops []mounts.Op) {
	// The names in the options are relative to the stack's folder.
	layer := func(f *filter, name string) string {
		if len(f.ops) == 0 {
			return ""
		}
		name = filtersName + "/" + name + strconv.Itoa(index)
		ops = append(ops, f.at(store+"/"+name)...)
		return "../" + name + ":"
	}
	above, below := layer(&o.above, "above"), layer(&o.below, "below")
	target, bottom := store+"/"+stackName(o.lower), o.lower
	if len(s.held) > 0 && strings.HasPrefix(target, bottom+"/") {
		bottom = store + "/" + filtersName + "/host" + strconv.Itoa(index)
		ops = append(ops, o.view(bottom)...)
	}
	return append(ops, overlayOp(bottom, target, s.options(above)+below, o.fallback(target, above+below)))
}

// view shows the bottom layer at target as a file system of its own. The kernel
// refuses a lower layer inside another, and finished runs' layers are usually in the home.
func (o *overlay) view(target string) []mounts.Op {
	// An overlay with no upper layer needs two lower ones, so the empty target is one.
	return []mounts.Op{hostDir(target), {
		Kind: mounts.Overlay, Flags: mounts.OnHost, Source: o.lower,
		Target: target, Data: "userxattr,xino=off,lowerdir=.:",
		// Then the stack fails too, and takes its own way out.
		Else: []mounts.Op{{Kind: mounts.Bind, Flags: mounts.OnHost, Source: o.lower, Target: target}},
	}}
}

// fallback is for a state folder that cannot hold an upper layer (NFS, a container's own overlay). One in memory still
// shows the host's contents. With no overlayfs at all, the caches start empty.
func (o *overlay) fallback(target, filters string) []mounts.Op {
	var empty filter
	for _, part := range o.parts {
		empty.add(mounts.Dir, part)
	}
	return []mounts.Op{
		{Kind: mounts.Tmpfs, Flags: mounts.OnHost | mounts.Writable, Target: target, Mode: 0o700},
		hostDir(target + "/upper"), hostDir(target + "/work"),
		overlayOp(o.lower, target, "upperdir=upper,workdir=work,lowerdir="+filters, empty.at(target)),
	}
}

func overlayOp(bottom, target, options string, fallback []mounts.Op) mounts.Op {
	// Without volatile, unmounting syncs the whole file system of the upper layer.
	return mounts.Op{
		Kind: mounts.Overlay, Flags: mounts.OnHost, Source: bottom, Target: target, Else: fallback,
		Data: "userxattr,volatile,index=off,xino=off," + options,
	}
}
