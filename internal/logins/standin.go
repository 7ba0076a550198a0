package logins

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/tailscale/hujson"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/sensitive"
)

// A stand-in is known by its mark, and not by a list: the agents in one project share a file, so each must accept what
// another's run has made. It is no secret, and means nothing outside a sandbox that has the login.
const mark = "cordon_standin_"

// usualLifetime is taken for a token of which nobody says how long it lasts.
const usualLifetime = time.Hour

// HoldsStandIn reports whether text holds a stand-in of any login.
func HoldsStandIn(text string) bool { return strings.Contains(text, mark) }

// IsStandIn reports whether text holds a stand-in of this login.
func (l *Login) IsStandIn(text string) bool { return strings.Contains(text, mark+l.Name+"_") }

// standIn keeps a well-known prefix, and of a JWT the header, the expiry and the profile's claims.
// Each differs from the last, since an agent takes an unchanged token for a refresh that has failed.
func (l *Login) standIn(token string) string {
	own := fmt.Sprintf("%s%s_%016x", mark, l.Name, rand.Uint64())
	own += strings.Repeat("0", -len(own)&3) // valid base64
	claims := jwtClaims(token)
	if claims == nil {
		return sensitive.PublicPrefix(token) + own
	}
	kept := new(hujson.Object)
	for _, m := range claims.root.Value.(*hujson.Object).Members {
		if name := stringOf(m.Name.Value); name == "exp" || slices.Contains(l.Claims, name) {
			kept.Members = append(kept.Members, m)
		}
	}
	header, _, _ := strings.Cut(token, ".")
	return header + "." + base64.RawURLEncoding.EncodeToString(hujson.Value{Value: kept}.Pack()) + "." + own
}

// StandInValue returns what the login's Variable is set to.
func (l *Login) StandInValue() string { return mark + l.Name + "_" + strings.Repeat("0", 20) }

// setStandIns gives the keys of a document stand-ins for the tokens.
func (l *Login) setStandIns(d *document, t Tokens, accessKeys []string, refreshKey, idKey string) {
	access := l.standIn(t.Access)
	for _, key := range accessKeys {
		d.setString(key, access)
	}
	if t.refresh != "" {
		d.setString(refreshKey, l.standIn(t.refresh))
	}
	if t.id != "" {
		d.setString(idKey, l.standIn(t.id))
	}
}

// StandInFile returns what the agent finds inside in place of the one file that holds these logins.
func StandInFile(lent []Login) ([]byte, error) {
	d := newDocument()
	var secrets []string
	for _, l := range lent {
		t, err := l.Read()
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Concat(l.Keep, []string{l.Expires, l.Refreshed, l.Scopes}) {
			d.set(key, t.file.find(key))
		}
		l.setStandIns(d, t, append([]string{l.Access}, l.Also...), l.Refresh, l.ID)
		secrets = append(secrets, t.Access, t.refresh, t.id)
	}
	d.root.Minimize()
	text := d.text()
	if slices.ContainsFunc(secrets, func(s string) bool { return len(s) >= 8 && strings.Contains(string(text), s) }) {
		return nil, fault.New("a field of "+lent[0].File+" that the agent is to get holds a token",
			`in the agent's profile, move it from "keep" to "also"`)
	}
	return append(text, '\n'), nil
}

// answer returns the response to the agent's own refresh request.
func (l *Login) answer(t Tokens, now time.Time) []byte {
	d := newDocument()
	l.setStandIns(d, t, []string{"access_token"}, "refresh_token", "id_token")
	d.setString("token_type", "Bearer")
	left := usualLifetime
	if !t.expires.IsZero() {
		left = max(t.expires.Sub(now), time.Second)
	}
	d.set("expires_in", hujson.Int(int64(left/time.Second)))
	scopes := strings.Fields(t.file.string(l.Scopes))
	if list, ok := t.file.find(l.Scopes).(*hujson.Array); ok {
		for _, scope := range list.Elements {
			scopes = append(scopes, stringOf(scope.Value))
		}
	}
	d.setString("scope", strings.Join(scopes, " "))
	return d.text()
}
