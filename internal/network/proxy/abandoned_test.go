package proxy

import (
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// closeAndForget closes a socket, which the kernel then forgets in a second rather than a minute.
func closeAndForget(conn *net.TCPConn) {
	withFD(conn, func(fd int) { check(unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_LINGER2, 1)) })
	check(conn.Close())
}

func TestAbandonedConnectionsAreReleased(t *testing.T) {
	t.Parallel()
	f, released := newFixture(t, okConfig), make(chan struct{})
	silent := serve(t, func(*net.TCPConn) { <-t.Context().Done() })
	slow := serve(t, func(conn *net.TCPConn) {
		question := must(io.ReadAll(conn))
		<-released
		must(conn.Write(question))
	})
	waiting := f.mustTunnel("ok.test", slow)
	send(waiting.conn, "slow")
	check(waiting.conn.CloseWrite())

	for _, sent := range []string{"", frame, getFrom("ok.test"), upgrade, post, chunked} {
		client := f.mustTunnel("ok.test", silent)
		send(client.conn, sent)
		closeAndForget(client.conn.(*net.TCPConn))
	}
	plain := f.dial()
	send(plain.conn, fmt.Sprintf("GET http://ok.test:%d/ HTTP/1.1\r\n\r\n", silent))
	closeAndForget(plain.conn.(*net.TCPConn))
	// Here it is the client that never closes.
	f.mustTunnel("ok.test", serve(t, closeAndForget))

	for deadline := time.Now().Add(5 * time.Minute); len(f.slots) > 1; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d connections are still held", len(f.slots))
		}
	}
	close(released)
	if got, err := io.ReadAll(waiting.in); string(got) != "slow" || err != nil {
		t.Errorf("the client that only half-closed got %q, %v", got, err)
	}
}
