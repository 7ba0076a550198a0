package service

import (
	"io"
	"net"
	"strings"
	"testing"
)

func TestClientsPastTheLimitAreRefusedUntilOneLeaves(t *testing.T) {
	socket := t.TempDir() + "/s"
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	refusals := make(chan Decision, 1)
	go func() {
		_ = accept(listener, func(client net.Conn, _ Report) { _, _ = io.Copy(client, client) }, func(d Decision) error {
			refusals <- d
			return nil
		})
	}()
	dial := func() (client *net.UnixConn, served bool) {
		client, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = client.Close() })
		_, _ = client.Write([]byte{0}) // the read tells
		_, err = client.Read(make([]byte, 1))
		return client, err == nil
	}
	var last *net.UnixConn
	for i := range MaxClients {
		client, served := dial()
		if !served {
			t.Fatalf("client %d is refused", i)
		}
		last = client
	}
	if _, served := dial(); served || !strings.Contains((<-refusals).Rule, "limit") {
		t.Fatal("one more is served")
	}
	_ = last.CloseWrite()
	_, _ = io.ReadAll(last)
	if _, served := dial(); !served {
		t.Fatal("the place has not been freed")
	}
}
