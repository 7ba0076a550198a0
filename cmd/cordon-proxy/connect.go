package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"

	"golang.org/x/net/proxy"

	"github.com/cordon/cordon/internal/ssh/login"
)

// exitIfProxyCommand acts as ssh's ProxyCommand, if that is how the program was started.
// It then runs inside the sandbox, with no more rights than the command.
func exitIfProxyCommand() {
	if path.Base(os.Args[0]) != login.ConnectName {
		return
	}
	if err := connect(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "cordon:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// connect joins the standard streams to a host, through the proxy on the sandbox's loopback.
func connect(args []string) error {
	if len(args) != 3 {
		return errors.New("usage: " + login.ConnectName + " PROXY HOST PORT")
	}
	dialer, err := proxy.SOCKS5("tcp", args[0], nil, proxy.Direct)
	if err != nil {
		return err
	}
	server, err := dialer.Dial("tcp", net.JoinHostPort(args[1], args[2]))
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(server, os.Stdin) // the other direction reports a broken connection
		if tcp, ok := server.(*net.TCPConn); ok {
			_ = tcp.CloseWrite()
		}
	}()
	_, err = io.Copy(os.Stdout, server)
	return err
}
