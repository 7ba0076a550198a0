package broker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// fakeMemory is mapped from memoryStart on, and counts what is asked of it.
type fakeMemory struct {
	data  []byte
	asked int
}

const memoryStart = 16

func (m *fakeMemory) from(address uint64) []byte {
	if address < memoryStart || address-memoryStart >= uint64(len(m.data)) {
		return nil
	}
	return m.data[address-memoryStart:]
}

func (m *fakeMemory) Read(address uint64, buf []byte) ([]byte, error) {
	m.asked += len(buf)
	if len(buf) > 0 && m.from(address) == nil {
		return nil, unix.EFAULT
	}
	return buf[:copy(buf, m.from(address))], nil
}

func (m *fakeMemory) String(address uint64) (string, error) {
	m.asked += unix.PathMax
	switch text, _, ended := bytes.Cut(m.from(address), []byte{0}); {
	case len(text) >= unix.PathMax:
		return "", unix.ENAMETOOLONG
	case !ended:
		return "", unix.EFAULT
	default:
		return string(text), nil
	}
}

func FuzzDecode(f *testing.F) {
	// A path, a unix socket's address, and numbers that serve as a struct open_how, times or socketcall's arguments.
	const name, socket, numbers, pointers = memoryStart, memoryStart + 8, memoryStart + 16, memoryStart + 48
	memory, _ := binary.Append([]byte("user.a\x00\x00\x01\x00a/b\x00\x00\x00"), binary.NativeEndian,
		[]uint64{unix.O_WRONLY, 0, 0, 0, socket<<32 | 3, 6})
	for i, form := range forms {
		var args [6]uint64
		for at, a := range form.args {
			args[at] = map[arg]uint64{
				path: name, pathOrFD: name, fromPath: name, target: name, attribute: name, value: name, address: socket,
				how: numbers, valueArgs: numbers, seconds: numbers, timevals: numbers, timespecs: numbers,
				timespecs64: numbers, socketArgs: pointers,
			}[a]
			if at > 0 && a == unused {
				args[at] = map[arg]uint64{value: 4, address: 6, how: 24, valueArgs: 16}[form.args[at-1]]
			}
		}
		if form.args[1] == socketArgs {
			args[0] = socketcallBind
		}
		for abi := range form.numbers {
			if err := decode(&form, abi, args, &fakeMemory{data: memory}, new(request)); err != nil {
				f.Fatalf("the example of %s fails: %v", form.name, err)
			}
			f.Add(uint8(i), uint8(abi), args[0], args[1], args[2], args[3], args[4], args[5], memory)
		}
	}
	f.Fuzz(func(t *testing.T, index, abi uint8, a0, a1, a2, a3, a4, a5 uint64, data []byte) {
		checkDecode(t, &forms[int(index)%len(forms)], int(abi%4), [6]uint64{a0, a1, a2, a3, a4, a5}, data)
	})
}

func checkDecode(t *testing.T, f *form, abi int, args [6]uint64, data []byte) {
	var r request
	memory := &fakeMemory{data: slices.Clone(data)}
	err := decode(f, abi, args, memory, &r)
	if _, hasErrno := errors.AsType[unix.Errno](err); err != nil && !hasErrno && !errors.Is(err, errKernel) {
		t.Fatalf("%s fails with no errno: %v", f.name, err)
	}
	if errors.Is(err, errKernel) && f.kind >= landlock {
		t.Fatalf("%s is left to the kernel, where Landlock would not refuse it", f.name)
	}
	if memory.asked > maxValue+3*unix.PathMax {
		t.Fatalf("%s reads %d bytes", f.name, memory.asked)
	}
	if err != nil {
		return
	}
	for _, text := range []string{r.at.unsafePath, r.from.unsafePath, r.target, r.attribute} {
		if len(text) >= unix.PathMax || strings.Contains(text, "\x00") {
			t.Fatalf("%s has the text %q", f.name, text)
		}
	}
	if r.kind != f.kind || r.flags&f.implied != f.implied || r.length < 0 || len(r.value) > maxValue ||
		len(r.attribute) > maxAttribute || r.times != nil && len(r.times) != 2 || r.at.byFD && r.at.unsafePath != "" {
		t.Fatalf("%s becomes %+v", f.name, r)
	}

	// Nothing may remain of the caller's memory, of the last call, or of the halves of registers that the kernel ignores.
	clear(memory.data)
	if abi == i386 || abi == arm {
		for i := range args {
			args[i] ^= 0xdead << 32
		}
	}
	again := request{flags: 1, target: "last", times: make([]unix.Timespec, 2), value: []byte{1}, at: operand{byFD: true}}
	if err := decode(f, abi, args, &fakeMemory{data: data}, &again); err != nil || !reflect.DeepEqual(r, again) {
		t.Fatalf("%s becomes %+v, and then %+v, %v", f.name, r, again, err)
	}
}
