package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

type sample struct {
	On    bool
	Small uint8
	Blob  string
	Args  []string
}

func (s *sample) Fields(c *Codec) {
	Bool(c, &s.On)
	Number(c, &s.Small)
	Bytes(c, &s.Blob)
	List(c, &s.Args, String)
}

func connected(t *testing.T) (Conn, Conn) {
	t.Helper()
	a, b, err := Pair()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, b
}

func TestMessageCrossesWithItsDescriptors(t *testing.T) {
	a, b := connected(t)
	want := sample{true, 255, "\x00\xff", []string{"", "\xfe\n", strings.Repeat("x", 1<<20)}}
	sent := make(chan error)
	go func() { sent <- a.Send(&want, int(a)) }()
	var got sample
	fds, err := b.Receive(&got)
	if err = errors.Join(err, <-sent); err != nil || !reflect.DeepEqual(got, want) || len(fds) != 1 {
		t.Fatalf("error %v, descriptors %v, equal %v", err, fds, reflect.DeepEqual(got, want))
	}
	defer Conn(fds[0]).Close()
	if flags, err := unix.FcntlInt(uintptr(fds[0]), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC == 0 {
		t.Errorf("the descriptor would survive exec (%v)", err)
	}
}

func TestNULIsRefusedBothWays(t *testing.T) {
	if _, err := Encode(&sample{Args: []string{"a\x00b", "c"}}); !errors.Is(err, errNUL) {
		t.Errorf("encoding: %v", err)
	}
	if err := Decode([]byte{0, 0, 0, 1, 1, 0}, &sample{}); !errors.Is(err, errNUL) {
		t.Errorf("decoding: %v", err)
	}
}

func TestOversizedMessageIsRefusedBothWays(t *testing.T) {
	a, b := connected(t)
	if err := a.Send(&sample{Blob: strings.Repeat("x", maxMessage)}); err == nil {
		t.Error("it was sent")
	}
	if _, err := unix.Write(int(a), binary.LittleEndian.AppendUint32(nil, maxMessage+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := b.Receive(&sample{}); !errors.Is(err, errMalformed) {
		t.Errorf("receiving: %v", err)
	}
}

func TestHalfAMessageIsTheEnd(t *testing.T) {
	a, b := connected(t)
	_, err := unix.Write(int(a), []byte{4, 0, 0, 0, 1})
	if err = errors.Join(err, unix.Shutdown(int(a), unix.SHUT_WR)); err != nil {
		t.Fatal(err)
	}
	if _, err := b.Receive(&sample{}); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

var malformed = map[string][]byte{
	"empty":             {},
	"trailing byte":     {0, 0, 0, 0, 0},
	"number too large":  {0, 0x80, 2, 0, 0},
	"bytes past end":    {0, 0, 9, 'a', 0},
	"huge list":         binary.AppendUvarint([]byte{0, 0, 0}, 1<<40),
	"negative length":   binary.AppendUvarint([]byte{0, 0}, 1<<63),
	"unfinished number": {0, 0x80},
}

func TestMalformedMessages(t *testing.T) {
	for name, data := range malformed {
		if err := Decode(data, &sample{}); !errors.Is(err, errMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte{1, 7, 1, 0, 2, 1, 'a', 0})
	for _, data := range malformed {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second sample
		if Decode(data, &first) != nil {
			return
		}
		again, err := Encode(&first)
		if err = errors.Join(err, Decode(again, &second)); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v became %+v (%v)", first, second, err)
		}
	})
}
