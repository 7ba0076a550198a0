package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
)

// readSecret reads all of stdin or, from a terminal, one line that is not shown.
func readSecret(prompt string) (string, error) {
	if modes, err := unix.IoctlGetTermios(0, unix.TCGETS); err == nil {
		return readHidden(prompt, *modes)
	}
	// This is far more than a secret may hold, and ends an endless input.
	const most = 1 << 20
	value, err := io.ReadAll(io.LimitReader(os.Stdin, most))
	if err != nil {
		return "", fmt.Errorf("cannot read the secret: %w", err)
	}
	if len(value) == most {
		return "", fault.New("the input is far longer than a secret may be", "keep it in a file, and pass --read FILE")
	}
	return string(value), nil
}

// readHidden is not term.ReadPassword, which would store the first line of a
// pasted key and leave the others for the shell to run.
func readHidden(prompt string, modes unix.Termios) (value string, err error) {
	hidden := modes
	hidden.Iflag |= unix.ICRNL
	hidden.Lflag = hidden.Lflag&^(unix.ECHO|unix.ISIG) | unix.ICANON
	// Ctrl-C ends the line, as a signal would leave the echo off.
	hidden.Cc[unix.VEOL] = modes.Cc[unix.VINTR]
	if err := unix.IoctlSetTermios(0, unix.TCSETS, &hidden); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, unix.IoctlSetTermios(0, unix.TCSETS, &modes)) }()
	fmt.Fprint(os.Stderr, prompt)
	defer fmt.Fprintln(os.Stderr)
	// The terminal drops what a line holds beyond this.
	line := make([]byte, 4096)
	n, err := os.Stdin.Read(line)
	if err != nil && err != io.EOF {
		return "", err
	}
	// What follows within a tenth of a second belongs to the same paste.
	hidden.Lflag &^= unix.ICANON
	hidden.Cc[unix.VMIN], hidden.Cc[unix.VTIME] = 0, 1
	if err := unix.IoctlSetTermios(0, unix.TCSETS, &hidden); err != nil {
		return "", err
	}
	switch rest, err := io.ReadAll(os.Stdin); {
	case err != nil:
		return "", err
	case n > 0 && line[n-1] == modes.Cc[unix.VINTR]:
		return "", fault.New("interrupted, so nothing was stored", "type the value, and press Enter")
	case n == len(line) || len(bytes.TrimSpace(rest)) > 0:
		return "", fault.New("the prompt takes one line of at most 4094 bytes",
			"pipe the secret in: cordon secret set NAME <FILE")
	}
	return string(bytes.TrimSuffix(line[:n], []byte("\n"))), nil
}
