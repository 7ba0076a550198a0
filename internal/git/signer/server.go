package signer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/git/signing"
	"github.com/cordon/cordon/internal/service"
)

const (
	// maxReading is how many requests are in memory at once. The other clients wait.
	maxReading = 4
	// ioTimeout is for a client to send its request, or to take its reply.
	ioTimeout = 30 * time.Second
	// The rate of signatures lets a long rebase through. That of failures keeps a command from raising prompt after prompt.
	maxSignatures, maxFailures = 3000, 10
)

// Server signs for the commands of one sandbox.
type Server struct {
	signing.Signer
	// exported is the OpenPGP public key, unless the program is Custom.
	exported []byte
	reading  chan struct{}
	// timeout is for the person to answer a prompt, or to touch a key.
	timeout time.Duration

	// mu lets one signer run at a time, and guards the counts of the minute that began at since.
	mu                   sync.Mutex
	since                time.Time
	signatures, failures int
}

// NewServer makes sure that there is a key to sign with.
func NewServer(signer signing.Signer) (*Server, error) {
	s := &Server{Signer: signer, reading: make(chan struct{}, maxReading), timeout: 2 * time.Minute}
	return s, s.findKey()
}

// Handle is a service.Handler.
func (s *Server) Handle(client net.Conn, report service.Report) {
	s.reading <- struct{}{}
	defer func() { <-s.reading }()
	input := &io.LimitedReader{R: client, N: maxRequest}
	var r request
	_ = client.SetReadDeadline(time.Now().Add(ioTimeout)) // if the client has gone, the read says so
	err := json.NewDecoder(input).Decode(&r)

	var answer reply
	switch {
	case input.N == 0:
		answer = deny(report, audit.Refused, "", errTooLarge)
	case err != nil:
		answer = deny(report, audit.Refused, "", errors.New("the request is malformed"))
	case r.PublicKey:
		answer.Data = s.exported
	default:
		// A git that is interrupted takes its prompt with it.
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		_ = client.SetReadDeadline(time.Time{})
		go func() {
			_, _ = io.Copy(io.Discard, input)
			cancel()
		}()
		answer = s.answer(ctx, r, report)
	}
	_ = client.SetWriteDeadline(time.Now().Add(ioTimeout))
	_ = json.NewEncoder(client).Encode(answer) // nobody else waits for it
}

func (s *Server) answer(ctx context.Context, r request, report service.Report) reply {
	kind, err := checkPayload(r.Payload, s.SSH)
	if errors.Is(err, errChecksums) {
		err = fault.WithFix(err, "take that line out of the message, or sign outside the sandbox")
	}
	if err = cmp.Or(err, s.checkKey(r)); err != nil {
		return deny(report, audit.Refused, kind, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRate(time.Now()); err != nil {
		return deny(report, audit.Refused, kind, err)
	}
	if err := report(service.Decision{Outcome: audit.Allowed, Target: target(kind), Rule: signing.Feature}); err != nil {
		return reply{Cause: "could not record the signature: " + err.Error()}
	}
	s.signatures++
	signature, err := s.sign(ctx, r.Payload)
	if err != nil {
		s.failures++
		return deny(report, audit.Failed, kind, err)
	}
	return reply{Data: signature}
}

func (s *Server) checkKey(r request) error {
	switch {
	case s.SSH && r.Namespace != namespace:
		return errors.New("only git's namespace is signed for")
	case r.Key != s.Key:
		return fault.New("another key is asked for than that of your git settings, "+s.Key,
			"name no key, or set user.signingKey outside the sandbox")
	}
	return nil
}

func (s *Server) checkRate(now time.Time) error {
	if now.Sub(s.since) >= time.Minute {
		s.since, s.signatures, s.failures = now, 0, 0
	}
	switch {
	case s.signatures >= maxSignatures:
		return fault.New(fmt.Sprintf("the limit is %d signatures in a minute", maxSignatures), "try again in a minute")
	case s.failures >= maxFailures:
		return fault.New(fmt.Sprintf("the signer has failed %d times in a minute", maxFailures), "try again in a minute")
	}
	return nil
}

func target(kind string) string {
	if kind == "" {
		return "sign the data"
	}
	return "sign a " + kind
}

// deny tells the supervisor why there is no signature, and returns what tells the client.
func deny(report service.Report, outcome audit.Outcome, kind string, why error) reply {
	decision := service.Decision{
		Outcome: outcome, Target: target(kind), Rule: why.Error(), Advice: cmp.Or(fault.Fix(why), "sign it outside the sandbox"),
	}
	_ = report(decision) // there is no signature either way
	verb := "could not "
	if outcome == audit.Refused {
		verb = "refused to "
	}
	return reply{Cause: verb + decision.Target + ": " + decision.Rule, Fix: decision.Advice}
}
