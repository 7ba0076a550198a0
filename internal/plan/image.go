package plan

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/homes"
	"github.com/cordon/cordon/internal/store/images"
	"github.com/cordon/cordon/mounts"
	"github.com/cordon/cordon/seccomp"
)

// findImage reads the image's record, and makes the command its root.
func (p *planner) findImage() (err error) {
	if p.profile.Image == "" {
		return nil
	}
	if !p.Engine.Namespaces {
		return fault.New(fmt.Sprintf("the %s engine has no mounts, so it cannot use the image %s", p.Engine.Name,
			p.profile.Image),
			"use another engine, or leave the image out")
	}
	// A sandbox keeps the image that it began with, however often it is planned again.
	if p.image.Name == "" {
		if p.image, err = images.Find(p.StatePath, p.profile.Image); err != nil {
			return err
		}
	}
	p.Sealed.Image, p.givenHost.image = p.image, p.image
	filter, err := seccomp.Builtin("lone-root")
	p.asRoot, p.Filters = true, []seccomp.Program{filter}
	return err
}

// inImage describes a path of the image as it was added. It follows no link.
func (p *planner) inImage(inside string) *file {
	return p.files.at(p.Sealed.Image.Root(p.StatePath) + inside)
}

// supplyInImage puts a file in the image's root for this run.
func (p *planner) supplyInImage(target, content string) {
	if v, _ := p.tree.at(target); v.by.kind == kindImage {
		p.tree.root.ensure(target).fixed = []mounts.Op{{Kind: mounts.File, Target: target, Mode: 0o644, Data: content}}
	}
}

// placeImage makes the root an overlay of the image. What the plan would make
// directly in that root is made in a layer of its own instead: see homes.OpenSystem.
func (b *builder) placeImage() error {
	if root := &b.tree.root; root.view.by.kind != kindImage {
		return fault.New(fmt.Sprintf("%s: the root is the image %s", root.view.by, b.profile.Image), "name a smaller folder")
	}
	rest := []mounts.Op{{Kind: mounts.Bind, Flags: mounts.Writable, Source: homes.SystemPath(b.StatePath, b.profile.Home, b.Sealed.Image), Target: "/"}}
	var points []string
	for _, op := range b.ops {
		if slices.ContainsFunc(points, func(point string) bool { return fsat.Within(op.Target, point) }) {
			rest = append(rest, op)
			continue
		}
		made := op
		switch op.Kind {
		case mounts.Dir, mounts.File:
		case mounts.Symlink:
			if b.inImage(op.Target).Exists() && !strings.HasPrefix(op.Data, trustInside) {
				continue // the host's /lib, say, is not the image's
			}
		default:
			rest, points = append(rest, op), append(points, op.Target)
			made = (mounts.Op{Kind: mounts.Dir, Target: op.Target, Mode: 0o755})
			if b.bindsFile(op) {
				made.Kind = mounts.File
			}
		}
		if own := b.inImage(op.Target); made.Kind == mounts.Dir && own.IsLink() && !slices.Contains(points, op.Target) {
			return fault.New(fmt.Sprintf("cannot mount below %s, which is a link in the image %s", op.Target, b.profile.Image),
				"show that folder elsewhere, with --mount SRC:/mnt/NAME")
		} else if made.Kind == mounts.Dir && own.IsDir() {
			made.Mode = own.Perm()
		}
		b.Sealed.Top = append(b.Sealed.Top, made)
	}
	b.ops = rest
	return nil
}

func (b *builder) bindsFile(op mounts.Op) bool {
	if op.Kind != mounts.Bind {
		return false
	}
	if op.Flags&mounts.FromInside != 0 {
		return path.Dir(op.Source) == maskDir && op.Source != maskDir+"/folder"
	}
	_, n := b.tree.at(op.Target)
	source := b.files.at(op.Source)
	if n != nil && n.file.Exists() {
		source = n.file // a remapped source is not there yet
	}
	return source.Exists() && !source.IsDir()
}

// imageLayers returns the host folders that an image's root is made of, the top one first, or nil if there is no image.
func (p *Plan) imageLayers() (layers []string) {
	image := p.Sealed.Image
	if image.Name == "" {
		return nil
	}
	state := resolve(p.givenHost.StatePath, p.files.at).path
	system := homes.SystemPath(state, p.givenProfile.Home, image)
	entries, _ := local.ListPath(system, fsat.NoLimit) // a home that has not used the image has none
	var numbers []int
	for _, e := range entries {
		if number, err := strconv.Atoi(e.Name); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	for _, number := range slices.Backward(numbers) {
		layers = append(layers, join(system, strconv.Itoa(number)))
	}
	return append(layers, image.Root(state))
}

// inLayers returns the host file that these layers show at a path whose folder holds no link, or "".
func (p *Plan) inLayers(layers []string, inside string) string {
	for _, layer := range layers {
		file := path.Join(layer, inside)
		if p.files.at(file).Type() == unix.S_IFCHR { // a whiteout
			return ""
		} else if p.files.at(file).Exists() {
			return file
		}
	}
	return ""
}

// onlyOnHost reports whether a path in an image means a file that the host has and the image lacks.
func (p *Plan) onlyOnHost(inside string) bool {
	if p.Sealed.Image.Name == "" || !resolve(inside, p.files.at).file.Exists() {
		return false
	}
	layers := p.imageLayers()
	return !resolve(inside, func(name string) *file {
		if host := p.inLayers(layers, name); host != "" {
			return p.files.at(host)
		}
		return noFile
	}).file.Exists()
}
