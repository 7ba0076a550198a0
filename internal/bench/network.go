package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// server is a documentation address, on the loopback of the benchmark's own namespace.
	server      = "192.0.2.1:8080"
	bulkBytes   = 4 << 30
	connections = 1000
)

var allowed = []string{"--allow-host", server}

// clients are what this program does as the ordinary user, in a sandbox or beside one.
var clients = map[string]func() error{"first-connection": firstConnection, "download": download, "many-connections": manyConnections, "api": throughAPI}

func addServerAddress() error {
	_, err := output(exec.Command("sh", "-ec", "ip link set lo up; ip address replace 192.0.2.1/32 dev lo"))
	return err
}

func network(s *scene) error {
	if err := addServerAddress(); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", server)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	go serve(listener)
	client := func(name string) (string, error) {
		return output(s.command(s.workspace, slices.Concat(cordon, allowed, []string{"bench", name})...))
	}

	t, err := s.race(200, s.in(cordon, allowed, nothing), s.in(cordon, nothing))
	if err != nil {
		return err
	}
	row("true with --allow-host / with no network", t[0], t[1], "ms", "goal: at most 1.6")

	var waits []float64
	for range 1000 {
		out, err := client("first-connection")
		wait, parseErr := strconv.ParseFloat(strings.TrimSpace(out), 64)
		if err := errors.Join(err, parseErr); err != nil {
			return err
		}
		waits = append(waits, wait)
	}
	fact("the first connection's first byte, in 1,000 launches", fmt.Sprintf("median %.1f ms, worst %.1f ms", median(waits), slices.Max(waits)), "goal: no stall")

	bulk := []string{"bench", "download"}
	if t, err = s.race(9, s.in(cordon, allowed, bulk), s.in(bulk)); err != nil {
		return err
	}
	row("a 4 GiB download: through the proxy / direct", bulkBytes/1e6/t[0], bulkBytes/1e6/t[1], "GB/s", "goal: at least 0.5")

	out, err := client("many-connections")
	if err == nil {
		fact("connections at once that answer", strings.TrimSpace(out), "goal: all")
	}
	return err
}

// serve echoes each byte, except that 'b' asks for the bulk download.
func serve(listener net.Listener) {
	block := make([]byte, 1<<20)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = conn.Close() }()
			request := make([]byte, 1)
			for _, err := conn.Read(request); err == nil; _, err = conn.Read(request) {
				if request[0] != 'b' {
					_, _ = conn.Write(request) // the client checks
					continue
				}
				for sent := 0; sent < bulkBytes && err == nil; sent += len(block) {
					_, err = conn.Write(block)
				}
				return
			}
		}()
	}
}

func ping(conn net.Conn) error {
	_, err := conn.Write([]byte{0})
	if err == nil {
		_, err = io.ReadFull(conn, make([]byte, 1))
	}
	return err
}

func firstConnection() error {
	start := time.Now()
	conn, err := net.Dial("tcp", server)
	if err == nil {
		err = ping(conn)
	}
	fmt.Println(time.Since(start).Seconds() * 1000)
	return err
}

func download() error {
	conn, err := net.Dial("tcp", server)
	if err == nil {
		_, err = conn.Write([]byte{'b'})
	}
	buf, total := make([]byte, 1<<20), 0
	for err == nil {
		var n int
		n, err = conn.Read(buf)
		total += n
	}
	if total != bulkBytes {
		return fmt.Errorf("got %d of %d bytes: %w", total, bulkBytes, err)
	}
	return nil
}

func manyConnections() error {
	var open []net.Conn
	for range connections {
		if conn, err := net.Dial("tcp", server); err == nil && ping(conn) == nil {
			open = append(open, conn)
		}
	}
	open = slices.DeleteFunc(open, func(conn net.Conn) bool { return ping(conn) != nil })
	fmt.Println(len(open), "of", connections)
	return nil
}
