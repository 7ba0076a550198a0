package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

func TestPortsAreKnownWhileTheCommandRuns(t *testing.T) {
	options := nsjail.Options{Flags: []profiles.Flag{nsjail.PublishAt(0, 8000)}}
	session := newSession(t, options, nsjail.Direct)
	for _, cmd := range []*nsjail.Cmd{nsjail.Command(t.Context(), "cat"), session.Command(t.Context(), "cat")} {
		input, feed := io.Pipe()
		cmd.Flags, cmd.Stdin = options.Flags, input
		must(t, cmd.Start())
		ports := cmd.Ports()
		if len(ports) != 1 || ports[0].Inside != 8000 {
			t.Fatal(ports)
		}
		// Nothing listens inside, so cordon accepts and resets. The reset may come before the dial has returned.
		if conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", ports[0].Host)); !errors.Is(err, syscall.ECONNRESET) {
			must(t, err)
			must(t, conn.Close())
		}
		must(t, feed.Close())
		if result, err := cmd.Wait(); err != nil || !slices.Equal(result.Ports, ports) {
			t.Fatal(result.Ports, err)
		}
	}
	late := nsjail.PublishAt(0, 9000)
	for i, change := range []func(...profiles.Flag) error{session.Allow, session.Revoke} {
		must(t, change(late))
		if info, err := session.Info(); err != nil || len(info.Ports) != 2-i {
			t.Fatal(info.Ports, err)
		}
	}
}

func TestEnvIsKeptInAHome(t *testing.T) {
	t.Setenv("OWN", "own")
	home := nsjail.Options{Flags: []profiles.Flag{{Name: "home", Value: "env"}, {Name: "net", Value: "none"}}}
	session := newSession(t, home, nsjail.Direct)
	for want, env := range map[string][]string{
		"/cordon/home\n":       nil,
		"1 /cordon/home\n":     append(os.Environ(), "A=1", "API_TOKEN=x"),
		"1 own /cordon/home\n": {"A=1", "OWN=own", "HOME=" + os.Getenv("HOME")},
	} {
		const script = "echo $A $OWN $API_TOKEN $HOME"
		for _, cmd := range []*nsjail.Cmd{nsjail.Command(t.Context(), "sh", "-c", script), session.Command(t.Context(), "sh", "-c", script)} {
			cmd.Options, cmd.Env = home, env
			if got := output(t, cmd, 0); got != want {
				t.Errorf("got %q, not %q", got, want)
			}
		}
	}
}

// zeros has no end.
type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func TestALargeFileIsStreamed(t *testing.T) {
	const size = 100 << 20
	session := newSession(t, nsjail.Options{}, nsjail.Direct)
	var before, after runtime.MemStats
	var read counter
	runtime.ReadMemStats(&before)
	must(t, session.Files().Write(t.Context(), "/tmp/large", io.LimitReader(zeros{}, size)))
	must(t, session.Files().Read(t.Context(), "/tmp/large", &read))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; read != size || allocated > size/20 {
		t.Fatalf("read %d bytes, and allocated %d", read, allocated)
	}

	data := bytes.Repeat([]byte("x"), 17<<20)
	must(t, session.WriteFile("large", data))
	written, err := os.ReadFile("large")
	must(t, err, os.Remove("large"))
	if err := session.WriteFile("../large", data); !bytes.Equal(written, data) || !errors.Is(err, fs.ErrPermission) {
		t.Fatal(len(written), err)
	}
}
