package main

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
)

var errPassed = errors.New("passed on")

// nowhere stands in for the network.
type nowhere struct{}

func (nowhere) RoundTrip(*http.Request) (*http.Response, error) { return nil, errPassed }

func TestOnlyLoopbackIsReachedWithoutTLS(t *testing.T) {
	for url, allowed := range map[string]bool{
		"https://registry.test/v2/": true, "http://localhost:5000/v2/": true,
		"http://127.0.0.1:5000/v2/": true, "http://[::1]:5000/v2/": true,
		"http://registry.test/v2/": false, "http://10.0.0.5:5000/v2/": false, "http://localhost.registry.test/v2/": false,
	} {
		for _, waived := range []bool{false, true} {
			_, err := tlsOnly{nowhere{}, waived}.RoundTrip(httptest.NewRequest(http.MethodGet, url, nil))
			if passed := errors.Is(err, errPassed); passed != (allowed || waived) {
				t.Errorf("%s, with --plain-http %t: %v", url, waived, err)
			}
		}
	}
}
