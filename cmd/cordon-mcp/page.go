package main

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"html"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/nsjail"
)

const (
	maxPages = 8
	// maxForm holds the longest secret, escaped.
	maxForm = 128 << 10
)

// secretPage takes one secret from the person's browser, and never shows one. It
// listens on the host's loopback, which a sandbox with a network of its own cannot
// reach. Against all that can, its path is 128 random bits that only the client is told.
type secretPage struct {
	*connection
	name, id, path, url string
	// hosts are those that the secret will be bound to.
	hosts  []string
	closed context.Context
	close  context.CancelFunc
	// mu lets one value in.
	mu     sync.Mutex
	filled atomic.Bool
}

// pages are the open ones, by the name of their secret.
type pages struct {
	mu     sync.Mutex
	byName map[string]*secretPage
}

// open returns the page for a secret. It is fresh unless an earlier call has left it open.
func (all *pages) open(c *connection, name string, hosts []string) (p *secretPage, fresh bool, err error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	maps.DeleteFunc(all.byName, func(_ string, p *secretPage) bool { return p.closed.Err() != nil })
	if p := all.byName[name]; p != nil {
		return p, false, nil
	} else if len(all.byName) == maxPages {
		return nil, false, fmt.Errorf("%d pages for secrets are open, which is the most", maxPages)
	}
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, false, err
	}
	p = &secretPage{connection: c, name: name, hosts: hosts, id: rand.Text(), path: "/" + rand.Text()}
	p.url = "http://" + listener.Addr().String() + p.path
	p.closed, p.close = context.WithTimeout(c.ctx, answerTimeout)
	server := &http.Server{Handler: p, ReadTimeout: time.Minute, WriteTimeout: time.Minute, MaxHeaderBytes: 64 << 10}
	go func() { _ = server.Serve(listener) }()                                        // until Shutdown
	context.AfterFunc(p.closed, func() { _ = server.Shutdown(context.Background()) }) // the last reply is still sent
	if all.byName == nil {
		all.byName = map[string]*secretPage{}
	}
	all.byName[name] = p
	return p, true, nil
}

func (p *secretPage) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(p.path)) != 1 || p.closed.Err() != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; form-action 'self'; frame-ancestors 'none'")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cache-Control", "no-store")
	place := "the workspace " + p.workspace
	if p.profile.Home != "" {
		place = "the home " + p.profile.Home
	}
	message := "It is stored, encrypted, for " + place + ". The agent's commands can use it in this session."
	if len(p.hosts) > 0 {
		message += " They cannot read it. They can reach " + strings.Join(p.hosts, ", ") +
			", and it is sent there alone: check that the key belongs to that host."
	}
	form := `<form method="post" autocomplete="off"><input type="password" name="value" size="60" aria-label="value" required autofocus> <button>Store</button></form>` +
		`<p>For a value of several lines, use <code>cordon secret set ` + html.EscapeString(p.name) + ` &lt; FILE</code>.`
	if r.Method == http.MethodPost {
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		if err := p.store(r); err != nil {
			w.WriteHeader(http.StatusBadRequest)
			message = "Not stored: " + err.Error()
		} else {
			message, form = "Stored. You can close this page.", ""
		}
	}
	_, _ = fmt.Fprintf(w, `<!doctype html><html lang="en"><title>cordon</title><h1>The secret %s</h1><p>%s</p>%s`, // the browser may have gone
		html.EscapeString(p.name), html.EscapeString(message), form)
}

func (p *secretPage) store(r *http.Request) error {
	if r.ParseForm() != nil {
		return errors.New("the form is too large, or is malformed")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Err() != nil {
		return errors.New("this page has been used, or has expired")
	}
	if err := p.options.SetSecret(p.name, r.PostForm.Get("value"), p.hosts...); err != nil {
		return err
	}
	p.giveSecret(p.name, nsjail.AnswerSession)
	p.filled.Store(true)
	p.close()
	return nil
}
