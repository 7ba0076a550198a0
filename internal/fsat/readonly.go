package fsat

import "golang.org/x/sys/unix"

// OpenToRead is OpenForce for a caller that only reads. It leaves alone the mode of a
// directory that may be read, so that a kill cannot leave that changed.
func (d Dir) OpenToRead(name string) (sub Dir, release func(), err error) {
	// Through ".", which takes the right to search as well as to read.
	if sub, err = d.Sub(name + "/."); err == nil {
		return sub, sub.Close, nil
	}
	return d.OpenForce(name)
}

// EachToRead is Each for a caller that only reads.
func (d Dir) EachToRead(name string, depth int, visit func(sub Dir, entry Entry) error) error {
	return each(d.OpenToRead, name, depth, visit)
}

// Opaque reports whether a directory of an overlay's layer was removed and
// made again, and so hides what the layers below have under its name.
func (d Dir) Opaque(name string) bool {
	sub, release, err := d.OpenToRead(name)
	if err != nil {
		return false
	}
	defer release()
	var value [1]byte
	n, err := unix.Fgetxattr(int(sub), "user.overlay.opaque", value[:])
	return err == nil && n == 1 && value[0] == 'y'
}
