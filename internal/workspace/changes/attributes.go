package changes

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// attributes are a file's ACLs and user.* extended attributes, in a form that compares with ==:
// a "+", and then for each in order its name, a NUL, the length of its value, a NUL and the value.
// The other namespaces (security, trusted) belong to the host, and a command cannot set them.
type attributes string

const (
	// unknownAttributes is what a link has, and a record of format version 1.
	unknownAttributes attributes = ""
	noAttributes      attributes = "+"
)

const (
	overlayPrefix = "user.overlay."
	// maxAttributes bounds those of one file, in bytes.
	maxAttributes = 1 << 20
)

func (a attributes) match(other attributes) bool {
	return a == other || a == unknownAttributes || other == unknownAttributes
}

func isTracked(name string) bool {
	return strings.HasPrefix(name, "system.posix_acl_") ||
		strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, overlayPrefix)
}

func (a attributes) values() map[string]string {
	values := map[string]string{}
	for rest := strings.TrimPrefix(string(a), "+"); rest != ""; {
		var name, length string
		name, rest, _ = strings.Cut(rest, "\x00")
		length, rest, _ = strings.Cut(rest, "\x00")
		n, _ := strconv.ParseUint(length, 10, 31)
		end := min(int(n), len(rest))
		values[name], rest = rest[:end], rest[end:]
	}
	return values
}

// sized makes an xattr call twice: for the size, and for the data.
func sized(call func([]byte) (int, error)) (string, error) {
	n, err := call(nil)
	if err != nil || n == 0 {
		return "", err
	}
	data := make([]byte, n)
	n, err = call(data)
	return string(data[:max(n, 0)]), err
}

// attributeNames lists those of name itself, even if it is a link.
func attributeNames(dir fsat.Dir, name string) ([]string, error) {
	list, err := sized(func(data []byte) (int, error) { return unix.Llistxattr(dir.ProcPath()+"/"+name, data) })
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil, nil
	}
	return strings.FieldsFunc(list, func(r rune) bool { return r == 0 }), err
}

// readAttributes also returns the names of all that the file has, tracked or not.
func readAttributes(dir fsat.Dir, name string) (attrs attributes, all []string, err error) {
	all, err = attributeNames(dir, name)
	names := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !isTracked(name) })
	if err != nil || len(names) == 0 {
		return noAttributes, all, err
	}
	slices.Sort(names)
	var encoded []byte
	err = byHandle(dir, name, func(path string, info fsat.Info) error {
		return withRights(path, info, 0o400, func() error {
			encoded = nil
			for _, attribute := range names {
				value, err := sized(func(data []byte) (int, error) { return unix.Getxattr(path, attribute, data) })
				if err != nil {
					return fmt.Errorf("read the attribute %s: %w", attribute, err)
				}
				encoded = fmt.Appendf(encoded, "%s\x00%d\x00%s", attribute, len(value), value)
				if len(encoded) > maxAttributes {
					return fmt.Errorf("its extended attributes are larger than %d MiB", maxAttributes>>20)
				}
			}
			return nil
		})
	})
	return noAttributes + attributes(encoded), all, err
}

// setAttributes gives name exactly the attributes wanted, so also takes off an ACL that it inherited.
// An ACL holds the permission bits too, so the mode is to be set afterwards.
func setAttributes(dir fsat.Dir, name string, wanted attributes) error {
	if wanted == unknownAttributes {
		return nil
	}
	present, _, err := readAttributes(dir, name)
	if err != nil || present == wanted {
		return err
	}
	has, wants := present.values(), wanted.values()
	return byHandle(dir, name, func(path string, info fsat.Info) error {
		return withRights(path, info, 0o200, func() error {
			for attribute := range has {
				if _, stays := wants[attribute]; stays {
					continue
				}
				if err := unix.Removexattr(path, attribute); err != nil && !errors.Is(err, unix.ENODATA) {
					return fmt.Errorf("remove the attribute %s: %w", attribute, err)
				}
			}
			// Backwards puts user.* before the ACL, which may take away the right to set those.
			for _, attribute := range slices.Backward(slices.Sorted(maps.Keys(wants))) {
				if err := unix.Setxattr(path, attribute, []byte(wants[attribute]), 0); err != nil {
					return fmt.Errorf("set the attribute %s: %w", attribute, err)
				}
			}
			return nil
		})
	})
}

// stripOverlay removes the marks that the overlay put on a copied file.
func stripOverlay(dir fsat.Dir, name string) error {
	names, err := attributeNames(dir, name)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, overlayPrefix) })
	if err != nil || len(names) == 0 {
		return err
	}
	return byHandle(dir, name, func(path string, _ fsat.Info) (err error) {
		for _, attribute := range names {
			err = errors.Join(err, unix.Removexattr(path, attribute))
		}
		return err
	})
}
