package plan

import "cmp"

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
}

func (v view) access() access {
	if v.credential != nil {
		return accessHidden
	}
	return v.granted
}

func (v view) rule() *rule { return cmp.Or(v.credential, v.by) }

func (v *view) set(a access, r *rule) {
	v.granted, v.by = a, r
	if r.source != "" {
		v.host = r.source
	}
}

// apply adds one rule. unlisted is the access of paths that no rule names.
func (v *view) apply(r *rule, unlisted access) {
	leftOut := v.granted == accessEmpty || v.granted == accessPrivate || v.by.kind == kindImage
	switch r.kind {
	case kindEmpty:
		v.set(accessEmpty, r)
	case kindPrivate:
		v.set(accessPrivate, r)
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
		} else if leftOut && (unlisted == accessRead || v.granted == accessEmpty) {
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
