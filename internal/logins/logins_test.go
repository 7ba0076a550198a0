package logins

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
)

func must[T any](result T, err error) T {
	check(err)
	return result
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

const expiredFile = `{"access": "real-access-0", "refresh": "real-refresh-0", "expires": 1000}`

func newLogin(t *testing.T, text string) Login {
	dir := must(filepath.EvalSymlinks(t.TempDir())) + "/agent"
	check(os.Mkdir(dir, 0o700))
	l := Login{
		Name: "l", Command: "agent login", Access: "access", Refresh: "refresh", Expires: "expires",
		URL: "https://auth.test/token", ClientID: "client", Dir: dir, File: dir + "/auth.json",
	}
	write(l, text)
	return l
}

func write(l Login, text string) { check(os.WriteFile(l.File, []byte(text), 0o600)) }

func read(l Login) string { return string(must(os.ReadFile(l.File))) }

func jwt(claims string) string {
	return "eyJhbGciOiJub25lIn0." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".real-signature"
}

func answering(status int, body string) Post {
	return func(string, []byte) (int, []byte, error) { return status, []byte(body), nil }
}

func renew(l Login, post Post) error {
	return l.Renew(context.Background(), Ask{Stale: "real-access-0"}, post)
}

func wantError(t *testing.T, err error, part string, lasting bool) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "real") ||
		fault.Fix(err) == "" || IsLasting(FailureOf(err).Err()) != lasting {
		t.Errorf("got %v with the fix %q, want %q and lasting %v", err, fault.Fix(err), part, lasting)
	}
}

func TestReadSaysWhatIsWrongAndQuotesNothing(t *testing.T) {
	for text, want := range map[string]string{
		``: "not a JSON object", `{"access": real-access}`: "not a JSON object", `["real-access"]`: "not a JSON object",
		`{}`: "no login", `{"access": null, "refresh": ""}`: "no login", `{"access": 5}`: "access is not a token",
		`{"access": "a", "refresh": "real\r\nX: y"}`: "refresh is not a token", `{"access": "cordon_standin_l_0"}`: "stand-ins",
		`{"access": "real-access", "expires": 1000}`: "has expired",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			l := newLogin(t, text)
			wantError(t, l.Check(), want, true)
		})
	}
	l := newLogin(t, "")
	check(os.Remove(l.File))
	if !errors.Is(l.Check(), ErrNone) {
		t.Errorf("with no file: %v", l.Check())
	}
	check(unix.Mkfifo(l.File, 0o600))
	wantError(t, l.Check(), "cannot use", true)
}

func TestAnExpiryIsReadAndWrittenInItsOwnForm(t *testing.T) {
	at := time.Unix(1_900_000_000, 0)
	for _, form := range []string{`1900000000`, `1900000000000`, `"1900000000"`, `"2030-03-17T17:46:40Z"`} {
		v := parseDocument([]byte(`{"at": ` + form + `}`)).find("at")
		if !timeOf(v).Equal(at) || string(timeLike(v, at)) != form {
			t.Errorf("%s is read as %v, and written as %s", form, timeOf(v), timeLike(v, at))
		}
	}
	l := newLogin(t, `{"access": "`+jwt(`{"exp": 1900000000.5}`)+`"}`)
	if got := must(l.Read()).expires; !got.Equal(at) {
		t.Errorf("a JWT expires at %v", got)
	}
}

func TestStandInFileHasOnlyWhatIsListed(t *testing.T) {
	token := jwt(`{"exp": 1900000000, "sid": "real-session", "https://a.test/auth": {"plan": "plus"}}`)
	first := newLogin(t, `{"a": {"access": "`+token+`", "id": "`+token+`", "refresh": "real-refresh", "account": 7, "x": "real-x"},
		"b": {"key": "real-key-of-b", "copy": "real-key-of-b"}, "c": {"key": "real-key-of-c"}} /* a comment */`)
	first.Access, first.ID, first.Refresh = "a.access", "a.id", "a.refresh"
	first.Keep, first.Claims = []string{"a.account", "a.missing"}, []string{"https://a.test/auth"}
	second := Login{Name: "l-2", File: first.File, Access: "b.key", Also: []string{"b.copy"}}
	text := must(StandInFile([]Login{first, second}))
	var got struct {
		A struct {
			Access, ID, Refresh string
			Account             int
		}
		B struct{ Key, Copy string }
	}
	check(json.Unmarshal(text, &got))
	if strings.Contains(string(text), "real") || got.A.Account != 7 || got.B.Key != got.B.Copy ||
		!first.IsStandIn(got.A.Refresh) || !second.IsStandIn(got.B.Key) || first.IsStandIn(got.B.Key) {
		t.Errorf("got %s", text)
	}
	for _, standIn := range []string{got.A.Access, got.A.ID} {
		if claims := string(claimsOf(standIn).text()); claims != `{"exp": 1900000000, "https://a.test/auth": {"plan": "plus"}}` {
			t.Errorf("the claims are %s", claims)
		}
	}
	second.Also, second.Keep = nil, []string{"b"}
	_, err := StandInFile([]Login{second})
	wantError(t, err, "holds a token", false)
}

func TestRenewChangesOnlyTheTokens(t *testing.T) {
	const layout = "\ufeff{\r\n\t\"z\": 1.0e400, \"access\": %q,\r\n\t\"refresh\": %q, \"id\": %q, \"\\u00e9\": [\"<\"]%s}\r\n"
	l := newLogin(t, fmt.Sprintf(layout, "real-access-0", "real-refresh-0", "real-id-0", ""))
	l.ID, l.Expires, l.JSON = "id", "", true
	check(os.Chmod(l.File, 0o440))
	check(os.WriteFile(l.Dir+"/.auth.json.cordon", []byte("of a power cut"), 0o600))
	check(l.Renew(context.Background(), Ask{Stale: "real-access-0", ClientSecret: `s"&`}, func(kind string, body []byte) (int, []byte, error) {
		const want = `{"client_id":"client","client_secret":"s\"\u0026","grant_type":"refresh_token","refresh_token":"real-refresh-0"}`
		if kind != "application/json" || string(body) != want {
			t.Errorf("the request is %s: %s", kind, body)
		}
		// Another program saves something of its own meanwhile.
		check(os.Remove(l.File))
		write(l, fmt.Sprintf(layout, "real-access-0", "real-refresh-0", "real-id-0", `, "new": true`))
		return 200, []byte(`{"access_token": "a-longer-access-token", "id_token": "id-1"}`), nil
	}))
	if got := read(l); got != fmt.Sprintf(layout, "a-longer-access-token", "real-refresh-0", "id-1", `, "new": true`) {
		t.Errorf("the file has %q", got)
	}
	if mode, entries := must(os.Stat(l.File)).Mode(), must(os.ReadDir(l.Dir)); mode != 0o440 || len(entries) != 1 {
		t.Errorf("the mode is %v, beside %v", mode, entries)
	}
}

func TestRenewSavesTheTimes(t *testing.T) {
	l := newLogin(t, expiredFile)
	l.RefreshExpires, l.Refreshed = "until", "last"
	check(renew(l, answering(200, `{"access_token": "a", "expires_in": "100", "refresh_token_expires_in": 5000}`)))
	file := must(l.Read()).file
	last := timeOf(file.find("last"))
	expires, until := timeOf(file.find("expires")).Truncate(time.Second), timeOf(file.find("until")).Truncate(time.Second)
	if expires.Sub(last) != 100*time.Second || until.Sub(last) != 5000*time.Second {
		t.Errorf("the file has %s", read(l))
	}
}

func TestRenewKeepsTheFileAfterAFailure(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
		lasting    bool
	}{
		{400, `{"error": "invalid_grant", "error_description": "real-refresh-0"}`, "answered 400 (invalid_grant)", true},
		{401, `{"error": {"code": "refresh_token_reused"}}`, "(refresh_token_reused)", true},
		{400, `{"error": "real-refresh-0"}`, "answered 400", true},
		{403, `<html>`, "answered 403", false},
		{429, ``, "answered 429", false},
		{302, ``, "answered 302", false},
		{200, `<html>`, "no access token", false},
		{200, `{"access_token": "two\nlines"}`, "no access token", false},
	} {
		t.Run(c.want, func(t *testing.T) {
			t.Parallel()
			l := newLogin(t, expiredFile)
			wantError(t, renew(l, answering(c.status, c.body)), c.want, c.lasting)
			if read(l) != expiredFile || len(must(os.ReadDir(l.Dir))) != 1 {
				t.Errorf("the file has %s", read(l))
			}
		})
	}
	l := newLogin(t, expiredFile)
	wantError(t, renew(l, answering(200, `{"refresh_token": "next"}`)), "no access token", false)
	if got := must(l.Read()).refresh; got != "next" {
		t.Errorf("a rotated token is lost: the file has %q", got)
	}
}

func TestRenewYieldsToAProgramWithNoLock(t *testing.T) {
	const theirs = `{"access": "their-access", "refresh": "their-refresh"}`
	for status, body := range map[int]string{400: `{"error": "invalid_grant"}`, 200: `{"access_token": "a", "refresh_token": "r"}`} {
		l := newLogin(t, expiredFile)
		check(renew(l, func(string, []byte) (int, []byte, error) {
			write(l, theirs)
			return status, []byte(body), nil
		}))
		if read(l) != theirs {
			t.Errorf("after %d the file has %s", status, read(l))
		}
	}
	l := newLogin(t, expiredFile)
	err := renew(l, func(string, []byte) (int, []byte, error) {
		check(os.Remove(l.File))
		return 200, []byte(`{"access_token": "a"}`), nil
	})
	if !errors.Is(err, ErrNone) || len(must(os.ReadDir(l.Dir))) > 0 {
		t.Errorf("a logout is undone: %v", err)
	}
}

func TestManyRenewAtOnceAndOneIsSent(t *testing.T) {
	l := newLogin(t, expiredFile)
	sent := make(chan struct{}, 8)
	var all sync.WaitGroup
	for range cap(sent) {
		all.Go(func() {
			check(renew(l, func(string, []byte) (int, []byte, error) {
				sent <- struct{}{}
				return 200, []byte(`{"access_token": "a", "refresh_token": "r"}`), nil
			}))
		})
	}
	all.Wait()
	if len(sent) != 1 {
		t.Errorf("%d requests", len(sent))
	}
}

func TestRenewTakesTheAgentsLocks(t *testing.T) {
	l := newLogin(t, expiredFile)
	l.Locks = []string{"$DIR.lock/", "$DIR/auth.lock"}
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	held := must(tryFile(l.Dir + "/auth.lock"))
	wantError(t, l.Renew(ended, Ask{}, nil), "holds the lock on "+l.Dir+"/auth.lock", false)
	held()
	check(os.Mkdir(l.Dir+".lock", 0o700))
	wantError(t, l.Renew(ended, Ask{}, nil), "holds the lock on "+l.Dir+".lock", false)

	dead := time.Now().Add(-2 * staleAfter)
	check(os.Chtimes(l.Dir+".lock", dead, dead))
	check(renew(l, func(string, []byte) (int, []byte, error) {
		_, fileErr := tryFile(l.Dir + "/auth.lock")
		_, folderErr := tryFolder(l.Dir + ".lock")
		if !errors.Is(fileErr, errHeld) || !errors.Is(folderErr, errHeld) {
			t.Errorf("during the request: %v, %v", fileErr, folderErr)
		}
		return 200, []byte(`{"access_token": "a"}`), nil
	}))
	if _, err := os.Stat(l.Dir + ".lock"); err == nil || must(l.Read()).Access != "a" {
		t.Errorf("the lock is left, or the file has %s", read(l))
	}
}
