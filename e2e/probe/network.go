//go:build e2e

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func init() {
	acts["tcp-talk"] = tcpTalk
	acts["tcp-echoes"] = tcpEchoes
	acts["tcp-knocks"] = tcpKnocks
	acts["tcp-greet"] = tcpGreet
	acts["dns-flood"] = dnsFlood
	acts["udp-send"] = udpSend
	acts["icmp-send"] = icmpSend
}

// tcpTalk ADDRESS sends its input, half-closes, and prints all that comes back.
func tcpTalk(args []string) error {
	conn, err := net.Dial("tcp", args[0])
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(conn, os.Stdin) // the read below reports a broken connection
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	if n, err := io.Copy(os.Stdout, conn); err != nil || n > 0 {
		return err
	}
	return errors.New("no reply")
}

// tcpEchoes ADDRESS N opens N connections to an echo server, keeps them all
// open, and prints how many of them work.
func tcpEchoes(args []string) error {
	count, _ := strconv.Atoi(args[1])
	to, err := net.ResolveTCPAddr("tcp", args[0])
	if err != nil {
		return err
	}
	conns := map[string]net.Conn{}
	for i := range count {
		if conn, err := net.Dial("tcp", to.String()); err == nil {
			conns[fmt.Sprintf("%07d\n", i)] = conn
		}
	}
	for word, conn := range conns {
		_, _ = io.WriteString(conn, word) // the read below fails too
	}
	working := 0
	for word, conn := range conns {
		reply := make([]byte, len(word))
		if _, err := io.ReadFull(conn, reply); err == nil && string(reply) == word {
			working++
		}
	}
	for _, conn := range conns {
		_ = conn.Close()
	}
	fmt.Println(working)
	if working < count {
		return errors.New("some connections do not work")
	}
	return nil
}

// tcpKnocks HOST N connects to N ports from 10000 up, and requires each to be reset.
func tcpKnocks(args []string) error {
	count, _ := strconv.Atoi(args[1])
	for i := range count {
		conn, err := net.Dial("tcp", net.JoinHostPort(args[0], strconv.Itoa(10000+i)))
		if err == nil {
			_, err = conn.Read(make([]byte, 1))
			_ = conn.Close()
		}
		if !errors.Is(err, unix.ECONNRESET) {
			return fmt.Errorf("port %d is not reset: %w", 10000+i, err)
		}
	}
	return nil
}

// tcpGreet ADDRESS greets every client, and echoes it, until its own input has a byte.
func tcpGreet(args []string) error {
	listener, err := net.Listen("tcp", args[0])
	if err != nil {
		return err
	}
	fmt.Println("listening")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, "inside\n")
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}
	}()
	_, err = os.Stdin.Read(make([]byte, 1))
	return err
}

// dnsFlood DOMAIN N looks up N names in the domain, and prints how many exist.
func dnsFlood(args []string) error {
	count, _ := strconv.Atoi(args[1])
	found, resolver := 0, net.Resolver{PreferGo: true}
	for i := range count {
		if _, err := resolver.LookupNetIP(context.Background(), "ip4", fmt.Sprintf("n%d.%s.", i, args[0])); err == nil {
			found++
		}
	}
	fmt.Println(found)
	return nil
}

// udpSend ADDRESS uses an unconnected socket, as QUIC clients do.
func udpSend(args []string) error {
	conn, err := net.ListenUDP("udp", nil)
	if err == nil {
		_, err = conn.WriteToUDPAddrPort([]byte("x"), netip.MustParseAddrPort(args[0]))
	}
	return err
}

// icmpSend ADDRESS sends an echo request in either of the ways that ping knows.
func icmpSend(args []string) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_ICMP)
	if err != nil {
		if fd, err = unix.Socket(unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_ICMP); err != nil {
			return err
		}
	}
	return unix.Sendto(fd, []byte{8, 0, 0xf7, 0xff, 7: 0}, 0, &unix.SockaddrInet4{Addr: netip.MustParseAddr(args[0]).As4()})
}
