package broker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// operand is a file that a call names.
type operand struct {
	dir int32
	// unsafePath is the broker's own copy, and the command's choice.
	unsafePath string
	// byFD says that dir is the file itself, as for fchmod.
	byFD bool
	// unreadable is why the path could not be copied, if that is not to be said before the other is resolved.
	unreadable error
}

// request is a call with all of its arguments copied.
type request struct {
	kind
	at, from operand
	// flags are open's, renameat2's, or the AT_ ones. resolve is openat2's.
	flags, mode uint32
	resolve     uint64
	device      uint32
	target      string
	length      int64
	uid, gid    uint32
	// times is nil for now.
	times      []unix.Timespec
	attribute  string
	value      []byte
	valueFlags uint32
	// socket is the descriptor to bind.
	socket int32
	// flagsInMemory is set for openat2. If such a call continues, it may have any flags.
	flagsInMemory bool
}

// memory is the caller's.
type memory interface {
	// Read fills as much of buf as is mapped.
	Read(address uint64, buf []byte) ([]byte, error)
	String(address uint64) (string, error)
}

// errKernel is the outcome of a call that is left to the kernel.
var errKernel = errors.New("the call continues")

// decoder reads one call's arguments. Its first error stands.
type decoder struct {
	*request
	memory memory
	args   [6]uint64
	// word is the size of a long and of a pointer.
	word int
	// valueAt and valueSize say where an attribute's value is.
	valueAt, valueSize uint64
	err                error
}

// decode fills r. It fails as the kernel would before it looks at a path, and with errKernel if the call may continue.
func decode(f *form, abi int, args [6]uint64, m memory, r *request) error {
	*r = request{kind: f.kind, flags: f.implied, at: operand{dir: unix.AT_FDCWD}, from: operand{dir: unix.AT_FDCWD}}
	d := decoder{request: r, memory: m, args: args, word: 8}
	if abi == i386 || abi == arm {
		d.word = 4
		for i := range d.args {
			d.args[i] = uint64(uint32(args[i]))
		}
	}
	// The order is the kernel's, which shows when several arguments are bad.
	for i, a := range f.args {
		d.register(a, d.args[i])
	}
	for i, a := range f.args {
		d.structure(a, i)
	}
	if r.omitsBothTimes() {
		return d.err
	}
	d.checkFlags()
	if d.kind >= setxattr {
		d.readAttribute(f)
	}
	for i, a := range f.args {
		d.text(a, d.args[i])
	}
	if d.err != nil && d.kind < landlock {
		// The call fails whatever the files are. Only the kernel knows whether it first finds fault with a path.
		return errors.Join(errKernel, d.err)
	}
	return d.err
}

// omitsBothTimes reports whether the call succeeds with no look at its path or flags.
func (r *request) omitsBothTimes() bool {
	return len(r.times) > 0 && r.times[0].Nsec == unix.UTIME_OMIT && r.times[1].Nsec == unix.UTIME_OMIT
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) register(a arg, v uint64) {
	// A 16-bit id of all ones means no change, as a 32-bit one does.
	widen := func(id uint16) uint32 {
		if id == 0xffff {
			return noID
		}
		return uint32(id)
	}
	switch a {
	case dir:
		d.at.dir = int32(v)
	case fd:
		d.at.dir, d.at.byFD, d.socket = int32(v), true, int32(v)
	case fromDir:
		d.from.dir = int32(v)
	case flags:
		d.flags = uint32(v)
	case mode:
		d.mode = uint32(uint16(v))
	case device:
		d.device = uint32(v)
	case length:
		d.length = d.signed(v)
	case lengthLow:
		d.length |= int64(v)
	case lengthHigh:
		d.length |= int64(v << 32)
	case uid:
		d.uid = uint32(v)
	case gid:
		d.gid = uint32(v)
	case uid16:
		d.uid = widen(uint16(v))
	case gid16:
		d.gid = widen(uint16(v))
	}
}

func (d *decoder) signed(v uint64) int64 {
	if d.word == 4 {
		return int64(int32(v))
	}
	return int64(v)
}

func (d *decoder) checkFlags() {
	known := uint32(unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH)
	switch d.kind {
	case open:
		return // it ignores those that it does not know
	case link:
		known = unix.AT_SYMLINK_FOLLOW | unix.AT_EMPTY_PATH
	case unlink:
		known = unix.AT_REMOVEDIR
	case rename:
		known = unix.RENAME_NOREPLACE | unix.RENAME_EXCHANGE | unix.RENAME_WHITEOUT
		if d.flags&unix.RENAME_EXCHANGE != 0 {
			known = unix.RENAME_EXCHANGE
		}
	}
	if d.flags&^known != 0 || d.length < 0 {
		d.fail(unix.EINVAL)
	}
}

// read returns exactly size bytes, which are zeros after a failure.
func (d *decoder) read(address uint64, size int) []byte {
	buf := make([]byte, size)
	if d.err != nil {
		return buf
	}
	if data, err := d.memory.Read(address, buf); err != nil {
		d.fail(err)
	} else if len(data) < size {
		d.fail(unix.EFAULT)
	}
	return buf
}

// numbers reads count signed numbers of size bytes each.
func (d *decoder) numbers(address uint64, count, size int) []int64 {
	data, numbers := d.read(address, count*size), make([]int64, count)
	for i := range numbers {
		if size == 4 {
			numbers[i] = int64(int32(binary.NativeEndian.Uint32(data[4*i:])))
		} else {
			numbers[i] = int64(binary.NativeEndian.Uint64(data[8*i:]))
		}
	}
	return numbers
}

// extensible reads the known part of a struct that later kernels may make longer. The rest must be zeros.
func (d *decoder) extensible(address, size uint64, known int) []byte {
	const maxSize = 4096
	switch {
	case size < uint64(known):
		d.fail(unix.EINVAL)
	case size > maxSize:
		d.fail(unix.E2BIG)
	default:
		data := d.read(address, int(size))
		if len(bytes.Trim(data[known:], "\x00")) > 0 {
			d.fail(unix.E2BIG)
		}
		return data
	}
	return make([]byte, known)
}

func (d *decoder) structure(a arg, i int) {
	at := d.args[i]
	switch a {
	case how:
		d.openHow(d.extensible(at, d.args[i+1], unix.SizeofOpenHow))
	case seconds, timevals, timespecs, timespecs64:
		if at != 0 {
			d.readTimes(a, at)
		}
	case value:
		d.valueAt, d.valueSize, d.valueFlags = at, d.args[i+1], uint32(d.args[i+2])
	case valueArgs:
		data, order := d.extensible(at, d.args[i+1], 16), binary.NativeEndian
		d.valueAt, d.valueSize, d.valueFlags = order.Uint64(data), uint64(order.Uint32(data[8:])), order.Uint32(data[12:])
	case address:
		d.readAddress(at, uint32(d.args[i+1]))
	case socketArgs:
		if d.args[0] != socketcallBind {
			d.fail(errKernel)
		}
		args := d.numbers(at, 3, 4)
		d.socket = int32(args[0])
		d.readAddress(uint64(uint32(args[1])), uint32(args[2]))
	}
}

func (d *decoder) text(a arg, address uint64) {
	var into *string
	switch {
	case a == pathOrFD && address == 0 && d.at.dir != unix.AT_FDCWD:
		d.at.byFD = true
		if d.flags != 0 {
			d.fail(unix.EINVAL)
		}
	case a == path && d.flags&unix.AT_EMPTY_PATH != 0 && d.kind >= setxattr:
		if address != 0 && d.err == nil {
			d.at.unsafePath, d.err = d.memory.String(address)
		}
		// These then act as fsetxattr does, which takes no O_PATH descriptor.
		d.at.byFD = d.at.unsafePath == "" && d.at.dir != unix.AT_FDCWD
	case a == path && d.kind == link && d.err == nil:
		d.at.unsafePath, d.at.unreadable = d.memory.String(address)
	case a == path, a == pathOrFD:
		into = &d.at.unsafePath
	case a == fromPath:
		into = &d.from.unsafePath
	case a == target:
		into = &d.target
	}
	if into != nil && d.err == nil {
		*into, d.err = d.memory.String(address)
	}
}

// openHow has the kernel check the struct, which it does before it looks at the empty path.
func (d *decoder) openHow(data []byte) {
	var how unix.OpenHow
	_, _ = binary.Decode(data, binary.NativeEndian, &how) // it is long enough
	d.flags, d.mode, d.resolve, d.flagsInMemory = uint32(how.Flags), uint32(how.Mode), how.Resolve, true
	if how.Flags&(writeFlags|unix.O_PATH) == unix.O_PATH || d.err != nil {
		return
	}
	if opened, err := unix.Openat2(-1, "", &how); err == nil {
		_ = unix.Close(opened)
	} else if err == unix.EINVAL || err == unix.EAGAIN {
		d.fail(err)
	}
	if how.Flags != uint64(d.flags) { // a flag that only a later kernel has
		d.fail(unix.EINVAL)
	}
}

func (d *decoder) readTimes(a arg, address uint64) {
	var n []int64
	switch a {
	case seconds:
		n = d.numbers(address, 2, d.word)
		n = []int64{n[0], 0, n[1], 0}
	case timevals:
		n = d.numbers(address, 4, d.word)
		if uint64(n[1]) >= 1e6 || uint64(n[3]) >= 1e6 {
			d.fail(unix.EINVAL)
		}
		n[1], n[3] = n[1]*1000, n[3]*1000
	case timespecs64: // the upper half of the nanoseconds is padding
		n = d.numbers(address, 4, 8)
		n[1], n[3] = int64(uint32(n[1])), int64(uint32(n[3]))
	default:
		n = d.numbers(address, 4, d.word)
	}
	d.times = []unix.Timespec{{Sec: n[0], Nsec: n[1]}, {Sec: n[2], Nsec: n[3]}}
}

// The kernel's XATTR_NAME_MAX and XATTR_SIZE_MAX.
const (
	maxAttribute = 255
	maxValue     = 64 << 10
)

// readAttribute reads the name, and the value if there is one.
func (d *decoder) readAttribute(f *form) {
	if d.valueFlags&^(unix.XATTR_CREATE|unix.XATTR_REPLACE) != 0 {
		d.fail(unix.EINVAL)
	}
	name, err := d.memory.String(d.args[slices.Index(f.args[:], attribute)])
	if errors.Is(err, unix.ENAMETOOLONG) || err == nil && (name == "" || len(name) > maxAttribute) {
		err = unix.ERANGE
	}
	d.fail(err)
	if d.valueSize > maxValue {
		d.fail(unix.E2BIG)
		return
	}
	d.attribute, d.value = name, d.read(d.valueAt, int(d.valueSize))
}

// readAddress leaves every address but a unix socket's path to the kernel.
func (d *decoder) readAddress(address uint64, size uint32) {
	const family = 2
	if size <= family || size > unix.SizeofSockaddrUnix {
		d.fail(errKernel)
		return
	}
	data := d.read(address, int(size))
	d.at = operand{dir: unix.AT_FDCWD, unsafePath: unix.ByteSliceToString(data[family:])}
	if binary.NativeEndian.Uint16(data) != unix.AF_UNIX || d.at.unsafePath == "" {
		d.fail(errKernel)
	}
}
