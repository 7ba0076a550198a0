package proxy

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/companion"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/logins"
	"github.com/cordon/cordon/internal/network/handover"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/wire"
)

func (s *Server) keepLogins(config Config) {
	for _, login := range config.Logins {
		refresher := func(ask logins.Ask) (bool, error) { return s.refresh(login, ask, config.Roots) }
		s.interception.keepers = append(s.interception.keepers, &logins.Keeper{Login: login, Refresher: refresher})
	}
}

// LoginFailures returns why each login that has stopped working did so. Call it after Close.
func (s *Server) LoginFailures() (failures []error) {
	for _, keeper := range s.interception.keepers {
		if err := keeper.Failure(); err != nil && !errors.Is(err, context.Canceled) {
			failures = append(failures, err)
		}
	}
	return failures
}

func (s *Server) answerLogin(m *handover.Message) {
	i := &s.interception
	data, err := []byte(nil), errors.New("the sandbox has no such login")
	if m.Login < len(i.keepers) && i.keepers[m.Login].Lent() {
		data, err = i.keepers[m.Login].Serve(m.Ask)
	}
	_ = i.link.send(&handover.Message{Kind: handover.Lent, Call: m.Call, Data: data, LoginFailure: logins.FailureOf(err)})
}

// refresh runs in a process of its own, which goes on if this one is killed: between the request and the write, the
// only good refresh token is in its memory. Until that process has its socket, the end of the sandbox calls it off.
func (s *Server) refresh(login logins.Login, ask logins.Ask, roots handover.Roots) (sent bool, err error) {
	if err := s.draining.Err(); err != nil {
		return false, err
	}
	process, err := companion.StartLasting("refresh", "an agent's login")
	if err != nil {
		return false, err
	}
	defer process.Conn.Close()
	hangUp := func() { _ = unix.Shutdown(int(process.Conn), unix.SHUT_WR) }
	hungUp := make(chan struct{})
	stop := context.AfterFunc(s.draining, func() {
		hangUp()
		close(hungUp)
	})
	defer func() {
		if !stop() {
			<-hungUp
		}
	}()
	// A failure shows in the next Receive.
	_ = process.Conn.Send(&handover.Message{Kind: handover.Refresh, Logins: []logins.Login{login}, Ask: ask, Roots: roots})
	m := new(handover.Message)
	var dialErr error
	_, err = process.Conn.Receive(m)
	if err == nil && m.Kind == handover.Dial {
		dialErr = s.dialEndpoint(login, process.Conn)
		if dialErr != nil {
			hangUp()
		}
		sent = dialErr == nil
		_, err = process.Conn.Receive(m)
	}
	ending := process.Wait()
	switch {
	case !sent && s.draining.Err() != nil:
		return false, s.draining.Err()
	case dialErr != nil:
		err = dialErr
	case err != nil:
		err = ending
	default:
		err = m.LoginFailure.Err()
	}
	if err != nil {
		_ = s.log.Add(audit.Entry{Kind: string(Request), Target: refreshRequest(login), Outcome: audit.Failed, Rule: err.Error()})
	}
	return sent, err
}

func refreshRequest(login logins.Login) string {
	e := login.Endpoint()
	return "POST " + requestHost(target{e.Host, e.Port}) + e.Path
}

// dialEndpoint sends the refreshing process a connection, made as one of the sandbox's own would be.
func (s *Server) dialEndpoint(login logins.Login, refresher wire.Conn) error {
	e := login.Endpoint()
	to := target{e.Host, e.Port}
	ctx, cancel := context.WithTimeout(s.draining, connectTimeout)
	defer cancel()
	var server *peer
	err := require(to, s.policy.Load().CheckRequest(e.Host, e.Port, policy.Request{Method: "POST", Target: e.Path, HasBody: true}))
	if err == nil {
		server, _, err = s.open(ctx, to, nil, false)
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		return fault.WithFix(fmt.Errorf("the sandbox may not reach %w", err), refused.verdict.Fix.String())
	} else if err != nil {
		return fault.WithFix(fmt.Errorf("connect to %s: %w", to, err), "check the network, and try again")
	}
	defer func() { _ = server.conn.Close() }()
	err = s.log.Add(audit.Entry{
		Kind: string(Request), Target: refreshRequest(login), Outcome: audit.Allowed,
		Rule: "cordon refreshes the login", Secrets: []string{"login:" + login.Name},
	})
	if err != nil {
		return err
	}
	ahead, _ := server.in.Peek(server.in.Buffered())
	withFD(server.conn, func(fd int) { err = refresher.Send(&handover.Message{Kind: handover.Dialed, Data: ahead}, fd) })
	return err
}
