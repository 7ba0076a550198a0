package terminal

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyWholeTypedLinesGoBack(t *testing.T) {
	var usual unix.Termios
	usual.Cc[unix.VINTR], usual.Cc[unix.VEOF], usual.Cc[unix.VERASE] = 0x03, 0x04, 0x7f
	usual.Cc[unix.VKILL], usual.Cc[unix.VWERASE] = 0x15, 0x17
	long := strings.Repeat("x", queueSize-1) + "\n"
	const refused = "refused"
	for _, c := range []struct{ typed, unread, want string }{
		{"a\rb\r", "a\nb\n", "a\nb\n"},
		{"a\nb\nhalf", "b\nhalf", "b\nhalf"},
		{"lé\x7fs\r", "ls\n", "ls\n"},
		{"no\x15ls -x_y \x17l\r", "ls -l\n", "ls -l\n"},
		{"a\r\x7f\x7fb\r", "a\nb\n", "a\nb\n"},
		{"abc\x03ls\r", "ls\n", "ls\n"},
		{"text\r\x04ls\r", "ls\n", "ls\n"},
		{"echo rm x\rls\r", "rm x\nls\n", "ls\n"},
		{"a\n" + long, long, long},
		{"# " + long, long, ""},
		{"ls\r", "rm\n", refused},
		{"ls\r", "rm\nls\n", refused},
		{"\x1b]l\nrm x\n\x1b\\", "rm x\n\x1b\\", refused},
		{"\nrm x\n\x9c", "rm x\n\x9c", refused},
	} {
		var typed typedText
		typed.add([]byte(c.typed), &usual)
		got, plain := typed.lines([]byte(c.unread))
		if !plain {
			got = []byte(refused)
		}
		if string(got) != c.want {
			t.Errorf("typed %.40q with %.40q unread: %.40q, want %.40q", c.typed, c.unread, got, c.want)
		}
	}
}
