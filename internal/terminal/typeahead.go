package terminal

import (
	"bytes"
	"errors"
	"slices"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
)

// The relay must read ahead, since a terminal cannot be peeked at and a command that polls gives no sign
// of it. What the command leaves unread was meant for the shell, and TIOCSTI is the only way to put it back.
//
// The command can edit the inner terminal's queue through its modes, read half a line, and make the outer
// terminal answer a query. So only whole lines of plain text that match the end of what was typed go back.

const (
	// queueSize is what a terminal's input queue holds. TIOCSTI drops the rest without an error.
	queueSize = 4095
	// readerTimeout bounds the wait for a read of the outer terminal that a neighbour got to first.
	readerTimeout = 250 * time.Millisecond
)

// typedText is the end of what the user has typed, as their own terminal would have edited it.
type typedText struct {
	text []byte
	// midLine is set if text does not begin at the start of a line.
	midLine bool
}

// add applies keys, with the control characters in modes.
func (t *typedText) add(keys []byte, modes *unix.Termios) {
	for _, key := range keys {
		start := bytes.LastIndexByte(t.text, '\n') + 1
		line := t.text[start:]
		switch key {
		case 0: // in modes it stands for no key
			line = append(line, key)
		case modes.Cc[unix.VINTR], modes.Cc[unix.VQUIT], modes.Cc[unix.VSUSP], modes.Cc[unix.VEOF]:
			*t = typedText{}
			continue
		case modes.Cc[unix.VERASE]:
			_, size := utf8.DecodeLastRune(line)
			line = line[:len(line)-size]
		case modes.Cc[unix.VWERASE]:
			inWord := func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
			line = bytes.TrimRightFunc(line, func(r rune) bool { return !inWord(r) })
			line = bytes.TrimRightFunc(line, inWord)
		case modes.Cc[unix.VKILL]:
			line = nil
		case '\r':
			line = append(line, '\n')
		default:
			line = append(line, key)
		}
		t.text = append(t.text[:start], line...)
	}
	if extra := len(t.text) - queueSize; extra > 0 {
		t.text, t.midLine = t.text[extra:], t.text[extra-1] != '\n'
	}
}

// lines returns the lines that the command has not begun to read, given what is unread.
// It reports false if that is not plain text as it was typed.
func (t *typedText) lines(unread []byte) ([]byte, bool) {
	read, ok := bytes.CutSuffix(t.text, unread)
	isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
	if !ok || !utf8.Valid(unread) || bytes.ContainsFunc(unread, isControl) {
		return nil, false
	}
	lines := t.text[len(read):]
	// Half of "echo rm x" is another command.
	if len(read) == 0 && t.midLine || len(read) > 0 && read[len(read)-1] != '\n' {
		_, lines, _ = bytes.Cut(lines, []byte("\n"))
	}
	return lines, true
}

// returnUnread puts what the command has not read back into the outer terminal, whose modes must be the
// user's again. The error tells of a whole line that is lost.
func (r *Relay) returnUnread() error {
	select {
	case <-r.inputEnded:
	case <-time.After(readerTimeout):
		return nil
	}
	if len(r.typedText.text) == 0 || r.hungUp {
		return nil
	}
	unread := bytes.ReplaceAll(takeQueue(r.peer), []byte("\r"), []byte("\n"))
	if len(unread) == 0 {
		return nil
	}
	lines, plain := r.typedText.lines(unread)
	var cause string
	switch {
	case len(unread) > queueSize:
		cause = "it is more than a terminal holds"
	case !plain:
		cause = "it is not plain text as it was typed"
	case len(lines) == 0:
		return nil
	case !r.foreground():
		cause = "another job has the terminal"
	// The kernel checks the permission before the pointer.
	case !errors.Is(unix.IoctlSetInt(r.in, unix.TIOCSTI, 0), unix.EFAULT):
		cause = "the kernel refuses to put it back (TIOCSTI)"
	case !pushFront(r.in, lines):
		cause = "it is more than a terminal holds"
	}
	if cause == "" || !bytes.Contains(unread, []byte("\n")) {
		return nil
	}
	return fault.New("input that the command did not read was dropped: "+cause,
		"type it again; to leave input for the shell, run cordon with </dev/null")
}

// takeQueue empties a terminal's input queue, an unfinished line included.
func takeQueue(fd int) (queued []byte) {
	found := modes(fd)
	keys := found
	keys.Lflag &^= unix.ICANON
	keys.Cc[unix.VMIN], keys.Cc[unix.VTIME] = 0, 0
	setModes(fd, keys)
	defer setModes(fd, found)
	buf := make([]byte, queueSize+1)
	// A read of an empty queue would still wait behind a neighbour that is blocked in one.
	for len(queued) <= queueSize && hasInput(fd) {
		n, _ := unix.Read(fd, buf)
		if n <= 0 {
			break
		}
		queued = append(queued, buf[:n]...)
	}
	return queued
}

// pushFront puts lines into a terminal's input queue, ahead of what is there. If both do not fit, it
// empties the queue and reports false: the later lines may depend on the earlier ones.
func pushFront(fd int, lines []byte) bool {
	// TIOCSTI only appends.
	all := slices.Concat(lines, takeQueue(fd))
	if len(all) > queueSize {
		_ = unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCIFLUSH) // fails only after a hang-up
		return false
	}
	found := modes(fd)
	quiet := found
	quiet.Lflag &^= unix.ECHO | unix.ECHONL // it has been shown once
	setModes(fd, quiet)
	defer setModes(fd, found)
	for _, key := range all {
		// The kernel reads one byte, and both supported machines put the low one first.
		_ = unix.IoctlSetPointerInt(fd, unix.TIOCSTI, int(key))
	}
	return true
}
