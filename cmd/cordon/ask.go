package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/nsjail"
)

// answerTimeout is how long the person has to answer.
const answerTimeout = 2 * time.Minute

// resetTerminal ends any escape sequence that a command left open, and undoes what would hide or
// garble a question: attributes, another character set, and lines that do not wrap.
const resetTerminal = "\x18\x1b\\\x1b[0m\x0f\x1b(B\x1b[?7h"

// openTerminal returns the controlling terminal and its descriptor, or nil unless this is its foreground job.
func openTerminal() (*os.File, int) {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, 0
	}
	tty := os.NewFile(uintptr(fd), "/dev/tty")
	if group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP); err != nil || int(group) != unix.Getpgrp() {
		_ = tty.Close()
		return nil, 0
	}
	return tty, fd
}

// terminalApprover asks on the controlling terminal, never on standard input.
//
// No sandbox holds that terminal, but what one prints can make the terminal itself send text: the
// reply to a query, or an answerback. It may arrive after type-ahead has been dropped. So a yes is
// a number drawn for this question, which is only on the screen, and there is one try.
func terminalApprover(inSession bool) nsjail.Approver {
	return func(ctx context.Context, q nsjail.Question) nsjail.Answer {
		tty, fd := openTerminal()
		if tty == nil {
			return nsjail.AnswerNo
		}
		defer func() { _ = tty.Close() }()
		found, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err != nil {
			return nsjail.AnswerNo
		}
		lines := *found
		lines.Iflag |= unix.ICRNL
		lines.Oflag |= unix.OPOST | unix.ONLCR
		lines.Lflag |= unix.ICANON | unix.ECHO | unix.ISIG
		// TCSETSF drops what has been typed: here type-ahead, and afterwards half an answer.
		if unix.IoctlSetTermios(fd, unix.TCSETSF, &lines) != nil {
			return nsjail.AnswerNo
		}
		defer func() { _ = unix.IoctlSetTermios(fd, unix.TCSETSF, found) }() // fails only after a hang-up
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		defer context.AfterFunc(ctx, func() { _ = tty.SetReadDeadline(time.Now()) })()
		return askOnTerminal(tty, q, inSession)
	}
}

func askOnTerminal(tty *os.File, q nsjail.Question, inSession bool) nsjail.Answer {
	code := strconv.Itoa(1000 + rand.IntN(9000)) // the kernel seeds this generator, and it is ChaCha8
	choices := code + " to allow it once"
	if inSession {
		choices += ", " + code + "s for the session"
	}
	if _, err := fmt.Fprintf(tty, "%s\ncordon: allow this? %s\ncordon: why you are asked: %s\ncordon: type %s, or Enter to refuse: ",
		resetTerminal, q.Action, q.Reason, choices); err != nil {
		return nsjail.AnswerNo
	}
	line := make([]byte, 4096)
	n, _ := tty.Read(line) // a failure leaves no line
	typed, whole := strings.CutSuffix(string(line[:n]), "\n")
	typed = strings.ToLower(strings.TrimSpace(typed))
	switch {
	case !whole:
		_, _ = tty.WriteString("\n")
	case typed == code:
		return nsjail.AnswerOnce
	case typed == code+"s" && inSession:
		return nsjail.AnswerSession
	}
	return nsjail.AnswerNo
}
