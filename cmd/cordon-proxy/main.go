// Command cordon-proxy uses the user's keys on behalf of a sandbox, and spares cordon the start-up cost of TLS, HTTP
// and SSH. It runs on the host, as a child of the supervisor, with one socket to it. It trusts what arrives there,
// and no byte on the connections that it is handed.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/companion"
	"github.com/cordon/cordon/internal/wire"
)

// modes serve until the supervisor closes its socket. An error reaches it as the cause of the exit.
var modes = map[string]func(supervisor wire.Conn) error{
	"agent":   serveAgent,
	"http":    serveHTTP,
	"refresh": serveRefresh,
	"sign":    serveSign,
}

func main() {
	exitIfProxyCommand()
	exitIfGitsSigner()
	if err := run(os.Args[1:]); err != nil && !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 2 {
		return errors.New("only cordon runs cordon-proxy: see cordon --help")
	}
	serve := modes[args[0]]
	if serve == nil || args[1] != companion.Protocol {
		return errors.New("it is from another release than cordon")
	}
	// No other process of the user's may read the keys in this one, and no core file may hold them.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("become non-dumpable: %w", err)
	}
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}); err != nil {
		return fmt.Errorf("turn core files off: %w", err)
	}
	// A program that embeds cordon may have left descriptors open across exec.
	if err := unix.CloseRange(companion.ControlFD, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("mark descriptors close-on-exec: %w", err)
	}
	return serve(companion.ControlFD)
}
