package cli

import (
	"encoding/json"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
)

// Report prints an error and its fix. Both may hold names that the command chose.
func Report(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			Report(one)
		}
		return
	}
	text := fault.Lines(err)
	// While a command has the terminal, that is raw, and a newline does not return to the first column.
	const returns = unix.OPOST | unix.ONLCR
	if modes, err := unix.IoctlGetTermios(unix.Stderr, unix.TCGETS); err == nil && modes.Oflag&returns != returns {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	// By another number, since Go dies of a broken pipe on 2, and a command may be running.
	stderr := os.Stderr
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, 3); err == nil {
		stderr = os.NewFile(uintptr(fd), "stderr")
		defer func() { _ = stderr.Close() }()
	}
	_, _ = stderr.WriteString(text) // there is nowhere else to say it
}

// PrintLines prints each line as text, whatever it holds.
func PrintLines(lines ...string) error {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(fault.Printable(line) + "\n")
	}
	_, err := os.Stdout.WriteString(text.String())
	return err
}

// PrintJSON prints an indented value.
func PrintJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// PrintList prints {"version": 1, name: list}, the form of every list in JSON.
func PrintList[T any](name string, list []T) error {
	items, err := json.Marshal(append([]T{}, list...))
	if err != nil {
		return err
	}
	return PrintJSON(json.RawMessage(`{"version":1,"` + name + `":` + string(items) + `}`))
}
