package signer

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/git/signing"
	"github.com/cordon/cordon/internal/service"
)

const signsAnything = `echo "-----BEGIN PGP SIGNATURE-----"; echo "$@"`

// fixture is a Server whose program is a script. Each run of that leaves the file ran in Dir.
type fixture struct {
	*Server
	t         *testing.T
	decisions []service.Decision
	logError  error
}

func newFixture(t *testing.T, script string) *fixture {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/signer", []byte("#!/bin/sh\ncd "+dir+"; touch ran\n"+script+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	server, err := NewServer(signing.Signer{Program: dir + "/signer", Custom: true, Key: "KEY", Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	return &fixture{Server: server, t: t}
}

// connect returns a client that is sending text, and a channel that is closed when the server has done with it.
func (f *fixture) connect(text string) (net.Conn, chan struct{}) {
	client, server := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		f.Handle(server, func(d service.Decision) error {
			f.decisions = append(f.decisions, d)
			return f.logError
		})
		_ = server.Close()
	}()
	go func() { _, _ = io.WriteString(client, text) }() // the server need not read all of it
	return client, done
}

func (f *fixture) send(text string) (answer reply) {
	f.t.Helper()
	client, done := f.connect(text)
	data, err := io.ReadAll(client)
	<-done
	if err := errors.Join(err, json.Unmarshal(data, &answer)); err != nil {
		f.t.Fatal(err)
	}
	return answer
}

func encode(key, payload string) string {
	data, _ := json.Marshal(request{Key: key, Payload: []byte(payload)})
	return string(data)
}

func (f *fixture) hasRun() bool { return os.Remove(f.Dir+"/ran") == nil }

func TestTheProgramRunsOnlyForWhatIsAllowed(t *testing.T) {
	f := newFixture(t, signsAnything)
	for text, cause := range map[string]string{
		encode("OTHER", commit):                          "another key",
		encode("--export-secret-keys", commit):           "another key",
		encode("KEY", "text"):                            "not a git commit",
		encode("KEY", strings.Repeat("x", 2*maxPayload)): "larger than",
		"GET / HTTP/1.1\r\n":                             "malformed",
		`{"Payload": "?"}`:                               "malformed",
	} {
		answer := f.send(text)
		last := f.decisions[len(f.decisions)-1]
		if !strings.Contains(answer.Cause, cause) || answer.Data != nil || f.hasRun() || last.Outcome != audit.Refused {
			t.Errorf("want %q, got %+v and %+v", cause, answer, last)
		}
	}
	f.logError = errors.New("the disk is full")
	if answer := f.send(encode("KEY", commit)); answer.Data != nil || f.hasRun() {
		t.Errorf("signed with no record: %+v", answer)
	}
	f.logError = nil
	answer := f.send(encode("KEY", commit))
	if !strings.HasSuffix(string(answer.Data), "\n--status-fd=2 -bsau KEY\n") || !f.hasRun() {
		t.Errorf("the control gives %+v", answer)
	}
}

func TestRatesAreBounded(t *testing.T) {
	f := newFixture(t, "echo 'gpg: No pinentry' >&2; echo '[GNUPG:] FAILURE' >&2; exit 2")
	f.since, f.failures = time.Now().Add(time.Hour), maxFailures-1 // a minute that outlasts the test
	if answer := f.send(encode("KEY", commit)); !strings.HasSuffix(answer.Cause, "failed: No pinentry") || !f.hasRun() {
		t.Errorf("a failure gives %+v", answer)
	}
	if answer := f.send(encode("KEY", commit)); !strings.Contains(answer.Cause, "failed 10 times") || f.hasRun() {
		t.Errorf("one more gives %+v", answer)
	}
	f.failures, f.signatures = 0, maxSignatures
	if f.checkRate(f.since) == nil || f.checkRate(f.since.Add(time.Minute)) != nil {
		t.Error("signatures are not counted by the minute")
	}
}

func TestAPromptDoesNotHang(t *testing.T) {
	f := newFixture(t, "echo >prompt; exec sleep 1000")
	if err := unix.Mkfifo(f.Dir+"/prompt", 0o600); err != nil {
		t.Fatal(err)
	}
	client, done := f.connect(encode("KEY", commit))
	if _, err := os.ReadFile(f.Dir + "/prompt"); err != nil {
		t.Fatal(err)
	}
	_ = client.Close()
	<-done
	if rule := f.decisions[1].Rule; rule != "git has stopped waiting" {
		t.Errorf("a client that leaves gives %q", rule)
	}
	f.timeout = time.Millisecond
	if answer := f.send(encode("KEY", commit)); !strings.Contains(answer.Cause, "gave no answer") {
		t.Errorf("a prompt that nobody answers gives %+v", answer)
	}
}

func TestOutputThatIsNoSignatureStaysOutside(t *testing.T) {
	if answer := newFixture(t, "echo private").send(encode("KEY", tag)); answer.Data != nil || answer.Cause == "" {
		t.Errorf("got %+v", answer)
	}
}
