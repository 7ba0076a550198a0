package profiles

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cordon/cordon/internal/fault"
)

const maxFileBytes = 1 << 20

// file is a profile or a seccomp filter as it was read.
type file struct {
	// id is the same for every link to the file.
	id string
	// dir is where the file's own relative references start; "" is the cwd.
	dir  string
	text []byte
}

// reader reads each file once, so that what is hashed is what is applied.
type reader struct {
	texts map[string][]byte
	// paths becomes Profile.Files.
	paths []string
}

func (r *reader) read(path string, pipeOK bool) (file, error) {
	f := file{id: path, dir: filepath.Dir(path)}
	target, linkErr := filepath.EvalSymlinks(path)
	if linkErr == nil {
		f.id = target
	}
	text, regular := r.texts[f.id], true
	if text == nil {
		var err error
		if text, regular, err = readText(path, pipeOK); err != nil {
			return f, cannotRead(path, err)
		}
		if r.texts == nil {
			r.texts = map[string][]byte{}
		}
		r.texts[f.id] = text
	}
	f.text = text
	// A descriptor's name means nothing to another process, and has no folder.
	if !regular || namesDescriptor(path) {
		f.dir = ""
	} else {
		r.list(path)
	}
	if regular && linkErr == nil {
		r.list(target)
	}
	return f, nil
}

func namesDescriptor(path string) bool {
	return path == "/dev/stdin" || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/fd/")
}

func (r *reader) list(path string) {
	if !slices.Contains(r.paths, path) {
		r.paths = append(r.paths, path)
	}
}

// readText reads a file that may be hostile: it neither blocks nor reads
// without end. It waits for a pipe only if pipeOK.
func readText(path string, pipeOK bool) (text []byte, regular bool, err error) {
	notRegular := fault.New("not a regular file", "name a JSON file")
	// Opening a device can have effects, so look before opening as well as after.
	info, err := os.Stat(path)
	if err != nil {
		return nil, false, err
	}
	pipe := pipeOK && info.Mode().Type() == fs.ModeNamedPipe
	mode := os.O_RDONLY | syscall.O_NOCTTY
	if !pipe {
		if !info.Mode().IsRegular() {
			return nil, false, notRegular
		}
		mode |= syscall.O_NONBLOCK
	}
	f, err := os.OpenFile(path, mode, 0)
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = f.Close() }()

	limit := int64(maxFileBytes + 1)
	if !pipe {
		if info, err = f.Stat(); err != nil {
			return nil, false, err
		}
		if !info.Mode().IsRegular() {
			return nil, false, notRegular
		}
		// The kernel's endless files, such as /proc/kmsg, are regular and of size 0.
		limit = min(limit, info.Size())
	}
	if text, err = io.ReadAll(io.LimitReader(f, limit)); err != nil {
		return nil, false, err
	}
	if len(text) > maxFileBytes {
		return nil, false, fault.New("larger than 1 MiB", "shorten it; a folder or a glob can stand for many paths")
	}
	// Some editors on Windows save UTF-16, or UTF-8 with a byte order mark.
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	return text, !pipe, err
}

func cannotRead(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = fault.WithFix(pathErr.Err, "check the path, its links and its permissions")
	}
	return fmt.Errorf("cannot read %s: %w", path, err)
}

// absent is true only where nothing is there. A dangling link or a closed
// folder may stand for restrictions, which must not be lost in silence.
func absent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
