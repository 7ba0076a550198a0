package proxy

import (
	"io"
	"strings"
	"time"
)

// A client may leave HTTP, for WebSocket say, only if the server agrees. If the
// request alone sufficed, one that the server ignores would end the checks.
// So responses are followed, far enough to tell which request each one answers.

const statusSwitchingProtocols = 101

// pending is a request that awaits its response.
type pending struct {
	method string
	// switched, unless nil, is told whether the server agreed to leave HTTP.
	switched chan<- bool
}

// expectResponse must be called before the server can have the whole header.
// It returns nil unless the request asks to leave HTTP.
func (i *inspector) expectResponse(r request) <-chan bool {
	if i.overflowed {
		return nil
	}
	var switched chan bool
	if r.method == "CONNECT" || r.header["Upgrade"] != nil {
		switched = make(chan bool, 1)
	}
	select {
	case i.unanswered <- pending{r.method, switched}:
		return switched
	default:
		i.overflowed = true
		return nil
	}
}

// awaitSwitch returns errSwitched if what the client sends next is no longer HTTP.
func (i *inspector) awaitSwitch(t *tap, switched <-chan bool) error {
	// Most clients wait for the response, and a half-close must reach the server meanwhile.
	if t.in.Buffered() > 0 {
		if err := t.releaseParsed(); err != nil {
			return err
		}
	} else if _, err := t.in.Peek(1); err != nil {
		return err
	}
	agreed := false
	select {
	case agreed = <-switched:
	case <-i.serverDone:
		agreed = len(switched) > 0 && <-switched
	case <-time.After(connectTimeout):
	}
	if agreed {
		return errSwitched
	}
	return nil
}

// server passes the server's bytes on unchanged, for as long as they are
// responses whose end it can find. It returns only an error of the connection's.
func (i *inspector) server(t *tap) error {
	defer close(i.serverDone)
	for {
		_, err := t.in.Peek(1)
		if err == nil && len(i.unanswered) == 0 {
			return t.release()
		}
		if err == nil {
			err = skipResponse(t, <-i.unanswered)
		}
		if err == nil {
			continue
		}
		// What has arrived is passed on even then: a server often says why it hangs up.
		releaseErr := t.release()
		if err == errMalformed || err == errAmbiguous || err == io.EOF {
			return releaseErr
		}
		return err
	}
}

// skipResponse passes on the interim responses to a request, and the final one.
func skipResponse(t *tap, to pending) error {
	var r request
	status := 0
	for status < 200 && status != statusSwitchingProtocols {
		var err error
		if r.head, status, err = readResponse(t.in); err != nil {
			return err
		}
	}
	agreed := status == statusSwitchingProtocols || to.method == "CONNECT" && status < 300
	if to.switched != nil {
		to.switched <- agreed
	}
	if agreed || to.method == "HEAD" || status == 204 || status == 304 {
		return nil
	}
	r.version, _, _ = strings.Cut(r.first, " ")
	switch err := r.readFraming(); {
	case err != nil:
		return err
	case r.chunked:
		return skipChunks(t, func() error {
			_, err := readUntilEmptyLine(t.in, maxFields)
			return err
		})
	case r.header["Content-Length"] == nil:
		return errAmbiguous // the body ends with the connection
	}
	return t.skip(r.length)
}
