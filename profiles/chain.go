package profiles

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/tilde"
)

const maxExtends = 16

// layer is one built-in, one file, or the flags.
type layer struct {
	file
	// source is the built-in or the path, as messages give it.
	source   string
	settings []setting
}

func newLayer(source string, f file) (*layer, error) {
	settings, err := parse(source, f.text)
	return &layer{file: f, source: source, settings: settings}, err
}

func (l *layer) builtin() bool { return strings.HasPrefix(l.source, builtinPrefix) }

func (l *layer) builtinAgent() bool { return strings.HasPrefix(l.source, builtinPrefix+AgentPrefix) }

// find returns the layer's setting of a scalar key.
func (l *layer) find(section, name string) (setting, bool) {
	for _, s := range l.settings {
		if s.key.name == name && s.key.section == section {
			return s, true
		}
	}
	return setting{}, false
}

// chain is a profile and all that it extends, the base first.
type chain struct {
	layers []*layer
	// onDefault says that the base extends "default".
	onDefault bool
}

// follow reads what top extends.
func (ld *loader) follow(top *layer) (chain, error) {
	c := chain{layers: []*layer{top}}
	for {
		child := c.layers[0]
		extends, ok := child.find("", "extends")
		if !ok || extends.text == defaultName {
			// An agent's profile extends container for its waivers alone.
			c.onDefault = ok && !slices.ContainsFunc(c.layers, (*layer).builtinAgent)
			return c, nil
		}
		parent, err := ld.open(extends.text, child.dir, false)
		if err == nil {
			err = c.checkParent(parent)
		}
		if err != nil {
			return c, withOrigin(extends.origin, extends.key, err)
		}
		c.layers = slices.Insert(c.layers, 0, parent)
	}
}

func (c chain) checkParent(parent *layer) error {
	if i := slices.IndexFunc(c.layers, func(l *layer) bool { return l.id == parent.id }); i >= 0 {
		var names []string
		for _, l := range slices.Backward(c.layers[:i+1]) {
			names = append(names, l.source)
		}
		return fault.New("a cycle: "+strings.Join(append(names, parent.source), " -> "), `remove one "extends"`)
	}
	if len(c.layers) > maxExtends {
		return fault.New(fmt.Sprintf("more than %d profiles deep", maxExtends), "merge some of them")
	}
	return nil
}

// open reads the one profile that a name, or a path relative to dir, refers to.
func (ld *loader) open(reference, dir string, pipeOK bool) (*layer, error) {
	if namesFile(reference) {
		path, err := ld.locate(reference, dir)
		if err != nil {
			return nil, err
		}
		return ld.openFile(path, pipeOK)
	}
	if b, ok := findBuiltin(reference); ok {
		return newLayer(builtinPrefix+b.name, file{id: b.name, text: b.text})
	}
	path := ld.userPath(reference)
	if ld.ConfigDir == "" || absent(path) {
		return nil, fault.New("no profile is named "+quote(reference),
			"did you mean "+quote(fault.Nearest(reference, ld.names()))+
				"? See cordon profile list; a file's path needs / or .json")
	}
	return ld.openFile(path, false)
}

func (ld *loader) openFile(path string, pipeOK bool) (*layer, error) {
	f, err := ld.read(path, pipeOK)
	if err != nil {
		return nil, err
	}
	return newLayer(path, f)
}

// locate makes the path of a profile or seccomp file absolute.
func (ld *loader) locate(path, dir string) (string, error) {
	if err := checkPath(path); err != nil {
		return "", err
	}
	switch {
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	case tilde.Starts(path) && ld.Home == "":
		return "", fault.New("no home folder for "+quote(path), "set $HOME, or write the absolute path")
	case tilde.Starts(path):
		return filepath.Clean(tilde.Expand(path, ld.Home)), nil
	}
	dir, err := filepath.Abs(dir)
	if err == nil && !filepath.IsLocal(path) {
		// Joining resolves .. lexically, which is wrong in a linked folder.
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", cannotRead(path, err)
	}
	return filepath.Join(dir, path), nil
}

// readSeccompFile reads the seccomp file that a layer's setting names.
// A relative path starts at the layer's own folder, and for a flag at the current one.
func (ld *loader) readSeccompFile(l *layer, s setting) (path string, text []byte, err error) {
	var f file
	if path, err = ld.locate(s.text, l.dir); err == nil {
		f, err = ld.read(path, false)
	}
	if err == nil && len(f.text) == 0 {
		err = fault.New(path+" is empty", "name a Docker/OCI seccomp file")
	}
	if err != nil {
		return "", nil, withOrigin(s.origin, s.key, err)
	}
	return path, f.text, nil
}

func (s setting) namesFilter() bool { return s.key.orFile && namesFile(s.text) }
