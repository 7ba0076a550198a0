package plan

import (
	"cmp"
	"strings"
)

// access is what the command gets of a path.
type access uint8

const (
	accessHidden access = iota
	accessEmpty
	accessPrivate
	accessCache
	accessNames
	accessRead
	accessWrite
)

// fromHost reports whether the host's own files are seen.
func (a access) fromHost() bool { return a >= accessNames }

// scratch reports whether the command has the folder to itself.
func (a access) scratch() bool { return a == accessPrivate || a == accessCache }

// view is the sum of the rules at and above a path.
type view struct {
	granted access
	by      *rule
	// credential outranks granted: no more specific rule lifts it, only expose.
	credential *rule
	// host is the path that backs this one.
	host string
	// connect and device say that sockets and device nodes here may be used.
	connect, device *rule
	inHome          bool
	// git says that no rule but the git mode's decides here, so that git's gate may allow or refuse any change.
	git bool
	// atHomeTop says that this is the private home itself, and onlyFolder that it is a name there which only a folder may have.
	atHomeTop, onlyFolder bool
}

// isLasting reports whether the path is the command's own, and there on the project's next run.
func (v view) isLasting() bool { return v.by.kind == kindLasting }

// leadsToState reports whether an entry of this folder is one in which some run of the project can keep its state.
func (v view) leadsToState(name string) bool {
	return v.isLasting() || v.atHomeTop && isStateName(name)
}

// descend goes on to a path below, which is one name or several. inside is where that is in the sandbox.
func (v *view) descend(below, inside string) {
	// The two paths are usually the same, which spares a launch thousands of allocations.
	if above, ok := strings.CutSuffix(inside, below); ok && (above == v.host || strings.TrimSuffix(above, "/") == v.host) &&
		strings.HasSuffix(above, "/") {
		v.host = inside
	} else {
		v.host = join(v.host, below)
	}
	name, rest, _ := strings.Cut(below, "/")
	v.onlyFolder = false
	if v.atHomeTop && v.by.takesNewFolders && isStateName(name) {
		v.set(accessPrivate, stateRule)
		v.onlyFolder = rest == ""
	}
	v.atHomeTop = false
}

func (v view) access() access {
	if v.credential != nil && !v.isLasting() { // the command's own file of that name is no credential of the user's
		return accessHidden
	}
	return v.granted
}

func (v view) rule() *rule {
	if v.isLasting() {
		return v.by
	}
	return cmp.Or(v.credential, v.by)
}

func (v *view) set(a access, r *rule) {
	v.granted, v.by, v.onlyFolder = a, r, false
	if r.source != "" {
		v.host = r.source
	}
}

// apply adds one rule. unlisted is the access of paths that no rule names.
func (v *view) apply(r *rule, unlisted access) {
	leftOut := v.granted == accessEmpty || v.granted == accessPrivate || v.by.kind == kindImage
	if r.repository {
		v.git = v.git || r.kind == kindWrite || v.granted == accessWrite
	} else if r.kind != kindHome && r.kind != kindReveal && r.kind <= kindHide {
		v.git = false
	}
	if r.uncovers && r.kind <= kindLasting { // a private folder at its own path, in cordon's state
		v.credential = nil
	}
	switch r.kind {
	case kindEmpty:
		v.set(accessEmpty, r)
	case kindPrivate, kindLasting:
		v.set(accessPrivate, r)
	case kindPrivateHome:
		v.set(accessEmpty, r)
		v.atHomeTop = true
	case kindCopy:
		v.set(accessRead, r)
		v.credential = nil
	case kindCache, kindImage:
		v.set(accessCache, r)
	case kindState:
		v.set(accessWrite, r)
		v.credential = nil
	case kindHome:
		v.inHome = true
		// Landlock cannot take contents away below a folder that has them.
		if unlisted != accessRead && v.granted == accessRead && v.by.kind == kindReveal {
			v.set(accessEmpty, r)
		} else if leftOut && (unlisted != accessNames || v.granted == accessEmpty) {
			v.set(unlisted, r)
		}
	case kindReveal:
		if leftOut || v.granted == accessNames {
			v.set(accessRead, r)
		}
	case kindCredential:
		v.credential = r
	case kindExpose, kindSocket:
		if v.access() != accessWrite && (v.granted != accessWrite || v.by.source != r.source) {
			v.set(accessRead, r)
		}
		if r.kind == kindSocket {
			v.connect = r
		}
		if r.uncovers {
			v.credential = nil
		}
	case kindDevice:
		v.set(accessRead, r)
		v.device = r
	case kindWrite:
		v.set(accessWrite, r)
	case kindMount:
		v.set(accessRead, r)
		if r.writable {
			v.granted = accessWrite
		}
	case kindRead:
		v.set(accessRead, r)
	case kindProtect:
		if v.granted == accessWrite {
			v.set(accessRead, r)
		}
	case kindHide:
		v.set(accessHidden, r)
	}
}
