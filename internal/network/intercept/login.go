package intercept

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/logins"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/sensitive"
)

const (
	maxTokenRequest = 128 << 10
	// maxLentTokens is how many of a login's access tokens are scrubbed. Older ones have long expired.
	maxLentTokens = 16
	// maxAsks is how many requests wait for the supervisor at once.
	maxAsks = 64
)

// tokenHeaders are the only ones in which a login's stand-in is replaced.
var tokenHeaders = []string{"Authorization", "X-Api-Key", "X-Goog-Api-Key", "Api-Key"}

// login is what this process knows of one. It never has the refresh token.
type login struct {
	logins.Login
	index    int
	policy   policy.Policy
	endpoint logins.Endpoint

	// mutex guards the access tokens that have been sent, and the last one that got a 401.
	mutex    sync.Mutex
	sent     []Secret
	rejected string
}

// A loan is an access token in one request.
type loan struct {
	login *login
	token string
}

type loans []loan

func (l *login) secretName() string { return "login:" + l.Name }

func (all loans) names() (names []string) {
	for _, l := range all {
		names = append(names, l.login.secretName())
	}
	return slices.Compact(names)
}

func (all loans) reject() {
	for _, l := range all {
		l.login.mutex.Lock()
		l.login.rejected = l.token
		l.login.mutex.Unlock()
	}
}

func (l *login) remember(token string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !slices.ContainsFunc(l.sent, func(s Secret) bool { return s.Value == token }) {
		l.sent = append(l.sent, Secret{Name: l.secretName(), Value: token, StandIn: sensitive.StandIn(token)})
		l.sent = l.sent[max(0, len(l.sent)-maxLentTokens):]
	}
}

// lentTokens returns those that the server may have.
func (c *connection) lentTokens() (secrets []Secret) {
	for _, l := range c.server.logins {
		if l.policy.Intercepts(c.host, c.port) {
			l.mutex.Lock()
			secrets = append(secrets, l.sent...)
			l.mutex.Unlock()
		}
	}
	return secrets
}

// lendLogins puts the current access token in the place of each stand-in. It refuses a request that the login is not for:
// with the stand-in left in, the agent would take the server's 401 for the end of its login.
func (x *exchange) lendLogins(out *http.Request) (lent loans, err error) {
	for _, l := range x.server.logins {
		headers := slices.DeleteFunc(slices.Clone(tokenHeaders), func(name string) bool { return !l.IsStandIn(out.Header.Get(name)) })
		if len(headers) == 0 || !x.secure || !l.Lent() || policy.IsEcho(out.Method) ||
			!l.policy.Intercepts(x.host, x.port) && x.host != l.endpoint.Host {
			continue
		}
		if verdict := l.policy.CheckRequest(x.host, x.port, requestOf(out)); !verdict.Allowed {
			advice := ""
			if rule := verdict.Fix.AllowRequest; rule != "" {
				advice = `if the agent needs it, add to its profile: "logins": [{"name": "` + l.Name + `", "requests": [` + strconv.Quote(rule) + "]}]"
			}
			return nil, x.refusal("the login "+l.Name+" is not lent for this request", advice)
		}
		token, err := x.server.ask(out.Context(), l, logins.Ask{})
		if err != nil {
			return nil, err
		}
		l.remember(string(token))
		for _, name := range headers {
			scheme, _, _ := strings.Cut(out.Header.Get(name), " ")
			out.Header.Set(name, string(token))
			if strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "Token") {
				out.Header.Set(name, scheme+" "+string(token))
			}
		}
		lent = append(lent, loan{l, string(token)})
	}
	return lent, nil
}

func (x *exchange) refusal(reason, advice string) error {
	x.event.Verdict, x.event.Advice = policy.Verdict{Reason: reason}, advice
	return errRefused
}

// ask holds its place until the supervisor has answered, so that clients which give up cannot pile work up there.
func (s *Server) ask(ctx context.Context, l *login, ask logins.Ask) (data []byte, err error) {
	select {
	case s.asking <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	type answer struct {
		data []byte
		err  error
	}
	answered := make(chan answer, 1)
	go func() {
		data, err := s.config.AskLogin(l.index, ask)
		<-s.asking
		answered <- answer{data, err}
	}()
	select {
	case got := <-answered:
		return got.data, got.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// tokenRequest is what is read of a request to a token endpoint.
type tokenRequest struct {
	Grant        string `json:"grant_type"`
	RefreshToken string `json:"refresh_token"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
}

// readTokenRequest leaves the body as it was.
func readTokenRequest(out *http.Request) (r tokenRequest, err error) {
	body, err := io.ReadAll(io.LimitReader(out.Body, maxTokenRequest))
	out.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(body), out.Body), out.Body}
	if json.Unmarshal(body, &r) != nil {
		form, _ := url.ParseQuery(string(body))
		r = tokenRequest{form.Get("grant_type"), form.Get("refresh_token"), form.Get("client_id"), form.Get("client_secret")}
	}
	return r, err
}

// answerForLogin answers the agent's refresh request with stand-ins, and refuses it a login of its own.
// It returns nil for any other request: other programs may have their business with the same endpoint.
func (x *exchange) answerForLogin(out *http.Request) (*http.Response, error) {
	here := logins.Endpoint{Host: x.host, Port: x.port, Path: x.event.Path}
	served := slices.DeleteFunc(slices.Clone(x.server.logins), func(l *login) bool { return l.endpoint != here })
	if len(served) == 0 || out.Method != http.MethodPost || out.Body == nil {
		return nil, nil
	}
	r, err := readTokenRequest(out)
	if err != nil {
		return nil, err
	}
	for _, l := range served {
		if !l.Lent() || r.Grant != "refresh_token" || !l.IsStandIn(r.RefreshToken) {
			continue
		}
		l.mutex.Lock()
		ask := logins.Ask{ByAgent: true, ClientSecret: r.ClientSecret, Stale: l.rejected}
		l.mutex.Unlock()
		body, err := x.server.ask(out.Context(), l, ask)
		if err != nil {
			return nil, err
		}
		x.event.Verdict = policy.Verdict{Allowed: true, Reason: "answered by cordon with stand-ins"}
		return &http.Response{
			StatusCode: http.StatusOK, Request: out, ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
			Header: http.Header{"Content-Type": {"application/json"}, "Content-Length": {strconv.Itoa(len(body))}},
		}, nil
	}
	for _, l := range served {
		if r.ClientID == l.ClientID {
			return nil, x.refusal("a login that is made inside would leave its tokens in the sandbox", l.Fix())
		}
	}
	return nil, nil
}
