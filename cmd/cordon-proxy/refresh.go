package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os/signal"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/logins"
	"github.com/cordon/cordon/internal/network/handover"
	"github.com/cordon/cordon/internal/network/intercept"
	"github.com/cordon/cordon/internal/wire"
)

const (
	refreshTimeout = 30 * time.Second
	maxTokenAnswer = 1 << 20
)

// serveRefresh refreshes one login, and ends. It parses nothing from a sandbox, so it may write the host's file.
// The supervisor's end stops it only until it has the server's socket.
func serveRefresh(supervisor wire.Conn) error {
	log.SetOutput(io.Discard)
	signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP) // a CI runner or systemd signals every process
	job := new(handover.Message)
	if _, err := supervisor.Receive(job); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	server := make(chan dialed, 1)
	go func() {
		defer cancel()
		m := new(handover.Message)
		fds, err := supervisor.Receive(m)
		var conn *handedConn
		if err == nil {
			conn, err = newHandedConn(fds, m.Data)
		}
		server <- dialed{conn, err}
	}()
	login := job.Logins[0]
	err := login.Renew(ctx, job.Ask, func(contentType string, body []byte) (int, []byte, error) {
		_ = supervisor.Send(&handover.Message{Kind: handover.Dial}) // a failure shows in the Receive
		got := <-server
		if got.err != nil {
			return 0, nil, got.err
		}
		return post(got.conn, job.Roots, login.URL, contentType, body)
	})
	return supervisor.Send(&handover.Message{Kind: handover.Done, LoginFailure: logins.FailureOf(err)})
}

// post follows no redirect, which would take the refresh token elsewhere.
func post(conn net.Conn, roots handover.Roots, url, contentType string, body []byte) (status int, answer []byte, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), refreshTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header = http.Header{"Content-Type": {contentType}, "Accept": {"application/json"}, "User-Agent": {"cordon"}}
	transport := &http.Transport{
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		TLSClientConfig: &tls.Config{RootCAs: poolOf(readRoots(roots.Trusted))},
	}
	response, err := transport.RoundTrip(request)
	if err == nil {
		defer func() { _ = response.Body.Close() }()
		// What has come is of use even if the connection ends badly.
		answer, _ = io.ReadAll(io.LimitReader(response.Body, maxTokenAnswer))
		return response.StatusCode, answer, nil
	}
	if explained := intercept.ExplainCertificate(err); fault.Fix(explained) != "" {
		return 0, nil, explained
	}
	// net/http quotes what it cannot parse, and that may be a token.
	cause := "gave no valid answer"
	if errors.Is(err, context.DeadlineExceeded) {
		cause = fmt.Sprint("did not answer in ", refreshTimeout)
	}
	return 0, nil, fault.New(request.URL.Host+" "+cause, "check the network, and try again")
}
