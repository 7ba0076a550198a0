package logins

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/tailscale/hujson"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

const (
	maxFileSize  = 64 << 20
	maxTokenSize = 32 << 10
	// An agent that writes its file in place leaves it empty or cut short for a moment.
	readAttempts, readPause = 4, 50 * time.Millisecond
	// A time in seconds stays below this for 3,000 years, and one in milliseconds passed it in 1973.
	leastMillis = 1e11
)

// ErrNone is the error for a file that is missing or does not hold the login.
var ErrNone = errors.New("there is no login")

// Tokens are what the host's file held at one moment.
type Tokens struct {
	Access      string
	refresh, id string
	// expires is zero if nothing says when.
	expires time.Time
	file    *document
}

func (t Tokens) expiresWithin(margin time.Duration, now time.Time) bool {
	return t.Access == "" || !t.expires.IsZero() && t.expires.Sub(now) <= margin
}

// Read returns the login's tokens, or an error with its fix.
func (l *Login) Read() (Tokens, error) {
	for attempt := 1; ; attempt++ {
		data, err := fsat.Host.ReadFile(l.File, maxFileSize)
		if fsat.Absent(err) {
			return Tokens{}, l.none()
		} else if err != nil {
			return Tokens{}, l.damaged(withoutPath(err).Error())
		}
		if file := parseDocument(data); file != nil {
			return l.tokensIn(file)
		} else if attempt == readAttempts {
			return Tokens{}, l.damaged("it is not a JSON object")
		}
		time.Sleep(readPause)
	}
}

func withoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

func (l *Login) none() error {
	return lasting{fault.WithFix(fmt.Errorf("%w in %s", ErrNone, l.File), l.Fix())}
}

func (l *Login) damaged(why string) error {
	return lasting{fault.New("cannot use the login in "+l.File+": "+why, l.Fix())}
}

func (l *Login) tokensIn(file *document) (Tokens, error) {
	for _, key := range []string{l.Access, l.Refresh, l.ID} {
		v := file.find(key)
		if v != nil && v.Kind() != 'n' && (v.Kind() != '"' || !isToken(stringOf(v))) {
			return Tokens{}, l.damaged(key + " is not a token")
		}
	}
	t := Tokens{Access: file.string(l.Access), refresh: file.string(l.Refresh), id: file.string(l.ID), file: file}
	if t.Access+t.refresh == "" {
		return Tokens{}, l.none()
	}
	if HoldsStandIn(t.Access) {
		return Tokens{}, l.damaged("it holds cordon's stand-ins")
	}
	t.expires = timeOf(file.find(l.Expires))
	if t.expires.IsZero() {
		t.expires = timeOf(claimsOf(t.Access).find("exp"))
	}
	return t, nil
}

// isToken accepts what can be sent in a header.
func isToken(text string) bool {
	return len(text) <= maxTokenSize && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

func numberOf(v hujson.ValueTrimmed) (n int64, ok bool) {
	literal, _ := v.(hujson.Literal)
	number, err := strconv.ParseFloat(strings.Trim(string(literal), `"`), 64)
	return int64(min(number, 1e15)), err == nil
}

// timeOf reads seconds or milliseconds since 1970, or RFC 3339. It returns zero for anything else.
func timeOf(v hujson.ValueTrimmed) time.Time {
	n, isNumber := numberOf(v)
	switch {
	case !isNumber:
		at, _ := time.Parse(time.RFC3339, stringOf(v))
		return at
	case n < leastMillis:
		return time.Unix(n, 0)
	}
	return time.UnixMilli(n)
}

// timeLike writes a time in the form that old has, and otherwise in milliseconds.
func timeLike(old hujson.ValueTrimmed, at time.Time) hujson.Literal {
	n, isNumber := numberOf(old)
	isText, number := stringOf(old) != "", at.UnixMilli()
	if 1e9 <= n && n < leastMillis {
		number = at.Unix()
	}
	switch {
	case isText && !isNumber:
		return hujson.String(at.UTC().Format(time.RFC3339))
	case isText:
		return hujson.String(strconv.FormatInt(number, 10))
	}
	return hujson.Int(number)
}

// jwtClaims returns nil unless the token is a JWT.
func jwtClaims(token string) *document {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return nil
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil {
		return nil
	}
	return parseDocument(payload)
}

func claimsOf(token string) *document {
	if claims := jwtClaims(token); claims != nil {
		return claims
	}
	return newDocument()
}
