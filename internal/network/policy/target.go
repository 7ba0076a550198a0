package policy

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// ParseRequest reads one request, as [METHOD] URL or [METHOD] HOST[:PORT][/PATH]. The method is GET if left out, and
// the port 443 or the URL's usual one. Unlike a rule it may have a query and any path, and a * in it is no wildcard.
func ParseRequest(text string) (Host, uint16, Request, error) {
	host, port, r, err := parseRequest(text)
	if err != nil {
		return Host{}, 0, Request{}, fmt.Errorf("request %q: %w", quotable(text), err)
	}
	return host, port, r, nil
}

func parseRequest(text string) (host Host, port uint16, r Request, err error) {
	const form = "write METHOD URL, such as 'POST api.example.com/v1/items'"
	words, place := cutMethods(text)
	scheme, authority, target := cutPlace(place)
	methods, err := parseMethods(words)
	err = cmp.Or(err, checkScheme(scheme))
	switch {
	case err != nil:
		return host, 0, r, err
	case len(methods) > 1:
		return host, 0, r, fault.New("a request has one method", form)
	case authority == "" || strings.Contains(authority, " "):
		return host, 0, r, fault.New("it names no host", form)
	}
	if host, port, err = ParseTarget(cmp.Or(scheme, "https") + "://" + authority); err != nil {
		return host, 0, r, err
	}
	method := cmp.Or(strings.Join(methods, ""), "GET")
	if method == "GET" && strings.HasPrefix(scheme, "ws") {
		method = webSocket
	}
	target, _, _ = strings.Cut(target, "#")
	return host, port, requestFor(method, "/"+strings.TrimPrefix(target, "/")), nil
}

func requestFor(method, target string) Request {
	if method == webSocket {
		return Request{Method: "GET", Target: target, Header: map[string][]string{"Upgrade": {"websocket"}}}
	}
	return Request{Method: method, Target: target}
}

// Samples returns a request for each method of the rule, in which a * stands for itself.
// It fails if the rule names more than one host.
func (r RequestRule) Samples() (host Host, port uint16, requests []Request, err error) {
	if host, port, err = ParseTarget(r.host.String()); err != nil {
		return Host{}, 0, nil, err
	}
	for _, method := range r.methods {
		requests = append(requests, requestFor(method, r.path.String()))
	}
	return host, port, requests, nil
}
