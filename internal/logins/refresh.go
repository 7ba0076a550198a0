package logins

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// An agent with no lock may have used the refresh token a moment before. It has this long to save what it got.
const rivalAttempts, rivalPause = 10, 100 * time.Millisecond

// Post sends a request to the login's endpoint.
type Post func(contentType string, body []byte) (status int, response []byte, err error)

// Renew replaces the access token ask.Stale in the host's file, unless somebody else has done so.
// ctx ends only the wait for the locks: once the server has the refresh token, its answer must be saved.
// So a refresh finishes even if the run is killed. The request is subject to the sandbox's network rules.
// An agent on the host that takes no lock, such as opencode, may lose one request if it refreshes at the same moment.
func (l *Login) Renew(ctx context.Context, ask Ask, post Post) error {
	dir, err := fsat.Host.Sub(path.Dir(l.File))
	if err != nil {
		return err
	}
	defer dir.Close()
	unlock, err := l.lock(ctx, dir)
	if err != nil {
		return err
	}
	defer unlock()
	old, err := l.Read()
	if err != nil || old.Access != ask.Stale && !old.expiresWithin(0, time.Now()) {
		return err
	}
	draft, err := newDraft(dir, path.Base(l.File))
	if err != nil {
		return fault.WithFix(fmt.Errorf("new tokens could not be saved: %w", withoutPath(err)),
			"make the file and its folder writable, with some free space")
	}
	defer draft.discard()
	began := time.Now()
	status, body, err := post(l.request(old, ask.ClientSecret))
	if err != nil {
		return err
	}
	if status/100 != 2 {
		return l.refusal(old, status, parseDocument(body))
	}
	return l.save(draft, old, parseDocument(body), began)
}

// request names no scope, and so gets those of the login (RFC 6749, section 6).
func (l *Login) request(t Tokens, secret string) (contentType string, body []byte) {
	form, object := url.Values{}, map[string]string{}
	for name, value := range map[string]string{
		"grant_type": "refresh_token", "refresh_token": t.refresh, "client_id": l.ClientID, "client_secret": secret,
	} {
		if value != "" {
			form.Set(name, value)
			object[name] = value
		}
	}
	if l.JSON {
		body, _ = json.Marshal(object) // strings cannot fail
		return "application/json", body
	}
	return "application/x-www-form-urlencoded", []byte(form.Encode())
}

// refusal returns nil if another program has won the race for the refresh token.
func (l *Login) refusal(old Tokens, status int, answer *document) error {
	answer = cmp.Or(answer, newDocument())
	cause := fmt.Sprintf("%s answered %d", l.Endpoint().Host, status)
	code := cmp.Or(answer.string("error"), answer.string("error.code"), answer.string("error.type"))
	if code != "" && len(code) <= 40 && strings.Trim(code, "abcdefghijklmnopqrstuvwxyz_") == "" && !strings.Contains(code, old.refresh) {
		cause += " (" + code + ")"
	}
	// A 403 with no code is from a firewall.
	if status != 400 && status != 401 && (status != 403 || code == "") {
		return fault.New(cause, "try again later; if it lasts, "+l.Fix())
	}
	for range rivalAttempts {
		if now, err := l.Read(); err == nil && now.refresh != old.refresh {
			return nil
		}
		time.Sleep(rivalPause)
	}
	return lasting{fault.New(cause, l.Fix())}
}

// save keeps whatever token the answer has, since the old refresh token may be spent even if the rest is wrong.
func (l *Login) save(draft *draft, old Tokens, answer *document, began time.Time) error {
	answer = cmp.Or(answer, newDocument())
	token := func(name string) string {
		if text := answer.string(name); isToken(text) {
			return text
		}
		return ""
	}
	access, refresh := token("access_token"), token("refresh_token")
	var noToken error
	if access == "" {
		noToken = fault.New(l.Endpoint().Host.String()+" answered with no access token", "try again later; if it lasts, "+l.Fix())
	}
	// Its other fields may have changed meanwhile, and a new login or a logout stands.
	now, err := l.Read()
	if err != nil || now.refresh != old.refresh || access+refresh == "" {
		return cmp.Or(err, noToken)
	}
	file := now.file
	file.setString(l.Refresh, refresh)
	if left := lifetimeIn(answer, "refresh_token_expires_in"); left > 0 {
		file.set(l.RefreshExpires, timeLike(file.find(l.RefreshExpires), began.Add(left)))
	}
	if access != "" {
		for _, key := range append([]string{l.Access}, l.Also...) {
			file.setString(key, access)
		}
		file.setString(l.ID, token("id_token"))
		expires := timeOf(claimsOf(access).find("exp"))
		if left := lifetimeIn(answer, "expires_in"); left > 0 || expires.IsZero() {
			expires = began.Add(cmp.Or(left, usualLifetime))
		}
		file.set(l.Expires, timeLike(file.find(l.Expires), expires))
		file.setString(l.Refreshed, began.UTC().Format(time.RFC3339))
	}
	if err := draft.commit(file.text()); err != nil {
		return lasting{fault.WithFix(fmt.Errorf("the new tokens could not be saved: %w", withoutPath(err)), l.Fix())}
	}
	return noToken
}

// lifetimeIn returns 0 unless the key has a number of seconds, which some servers put in quotes.
func lifetimeIn(answer *document, key string) time.Duration {
	seconds, _ := numberOf(answer.find(key))
	return time.Duration(min(max(seconds, 0), 1e9)) * time.Second
}
