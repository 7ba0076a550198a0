package scrub

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const (
	value  = `fake-k3y/with+all "sorts" of <é😀>?~~\%41'$`
	marker = "[secret:KEY]"
)

func only(value string) *Set { return New([]Secret{{"KEY", value}}) }

// screen is a target that the timer may write to while a test looks.
type screen struct {
	sync.Mutex
	text []byte
}

func (s *screen) Write(data []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	s.text = append(s.text, data...)
	return len(data), nil
}

func (s *screen) String() string {
	s.Lock()
	defer s.Unlock()
	return string(s.text)
}

// written scrubs parts, with so long a wait after each. Only a bubble's clock makes that exact.
func written(t *testing.T, set *Set, wait time.Duration, parts ...string) string {
	t.Helper()
	var out screen
	w := set.Writer(&out)
	for _, part := range parts {
		if n, err := io.WriteString(w, part); n != len(part) || err != nil {
			t.Fatalf("wrote %d of %d bytes: %v", n, len(part), err)
		}
		time.Sleep(wait)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func wrap(text string, width int, lineEnd string) string {
	if len(text) <= width {
		return text
	}
	return text[:width] + lineEnd + wrap(text[width:], width, lineEnd)
}

func TestEverySpellingIsScrubbedHoweverItIsCut(t *testing.T) {
	quoted, _ := json.Marshal(value)
	standard := base64.StdEncoding.EncodeToString([]byte(value))
	for name, spelling := range map[string]string{
		"plain":            value,
		"base64":           standard,
		"base64 for URLs":  base64.RawURLEncoding.EncodeToString([]byte(value)),
		"hex":              hex.EncodeToString([]byte(value)),
		"upper hex":        fmt.Sprintf("%X", value),
		"hex with spaces":  fmt.Sprintf("% x", value),
		"hex with colons":  wrap(fmt.Sprintf("%X", value), 2, ":"),
		"query":            url.QueryEscape(value),
		"path":             url.PathEscape(value),
		"every byte in %":  "%" + wrap(fmt.Sprintf("%x", value), 2, "%"),
		"Go's JSON":        string(quoted[1 : len(quoted)-1]),
		"JSON in ASCII":    `fake-k3y\/with+all \"sorts\" of <\u00e9\uD83D\uDE00>?~~\\%41'$`,
		"traced by bash":   strings.ReplaceAll(value, "'", `'\''`),
		"exported by dash": strings.ReplaceAll(value, "'", `'"'"'`),
		"in bash's $'…'":   strings.NewReplacer("é", `\303\251`, "😀", `\360\237\230\200`, "'", `\'`, `\`, `\\`).Replace(value),
		"wrapped":          wrap(value, 7, "\n"),
		"on a terminal":    wrap(value, 1, "\r\n"),
		"indented base64":  wrap(standard, 19, "\r\n    "),
		"wrapped mid-byte": wrap(hex.EncodeToString([]byte(value)), 15, "\n"),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				set, text, want := only(value), "f\x00\xff\n"+spelling+"\n=fake", "f\x00\xff\n"+marker+"\n=fake"
				if got := set.String(text); got != want {
					t.Fatalf("got %q", got)
				}
				for cut := range len(text) {
					if got := written(t, set, pause/2, text[:cut], text[cut:]); got != want {
						t.Fatalf("cut at %d: got %q", cut, got)
					}
				}
			})
		})
	}
}

func TestBase64IsScrubbedAtEveryAlignment(t *testing.T) {
	for length := MinLength; length < MinLength+3; length++ {
		secret := "\xfb\xff\xbe~fake?>>>"[:length]
		for _, before := range []string{"user::", "user:::", "user::::"} {
			for _, after := range []string{"", "\n", "@host"} {
				text := base64.StdEncoding.EncodeToString([]byte(before + secret + after))
				for _, text := range []string{text, url.QueryEscape(text), strings.NewReplacer("+", "-", "/", "_").
					Replace(text)} {
					head, tail, found := strings.Cut(only(secret).String(text), marker)
					if !found || len(head) > (8*len(before)+5)/6+2 ||
						len(strings.NewReplacer("%3D", "", "=", "").Replace(tail)) > len(after)*4/3+2 ||
						!strings.HasPrefix(text, head) || !strings.HasSuffix(text, tail) {
						t.Errorf("%q became %q, %q", text, head, tail)
					}
				}
			}
		}
	}
}

func TestOverlappingSecrets(t *testing.T) {
	set := New([]Secret{{"A", "abcdefgh"}, {"B", "efghijkl"}, {"LONG", "abcdefgh-and-more"}, {"R", "xyxyxyxy"}})
	for text, want := range map[string]string{
		"abcdefghijkl":       "[secret:A][secret:B]",
		"abcdefghabcdefgh":   "[secret:A][secret:A]",
		"abcdefgh-and-more.": "[secret:LONG].",
		"abcdefgh-and-less":  "[secret:A]-and-less",
		"abcabcdefgh":        "abc[secret:A]",
		"xxyxyxyxyxyx":       "x[secret:R]x",
	} {
		synctest.Test(t, func(t *testing.T) {
			if whole, cut := set.String(text), written(t, set, 0,
				strings.Split(text, "")...); whole != want || cut != want {
				t.Errorf("%q became %q, and byte by byte %q", text, whole, cut)
			}
		})
	}
}

func TestSecretTakenForAHost(t *testing.T) {
	if got := only("Fake_K3Y-abc").String("fake_k3y-abc.test, FAKE_K3Y-ABC"); got != marker+".test, FAKE_K3Y-ABC" {
		t.Errorf("got %q", got)
	}
}

func TestSecretOfSeveralLines(t *testing.T) {
	const armour, line = "-----BEGIN A FAKE KEY FOR A TEST-----", "ZmFrZSBmYWtlIGZha2UgZmFrZSBmYWtlIGZha2U"
	key := armour + "\n" + line + "\nshort\n"
	for text, want := range map[string]string{
		key:                                   marker + "\n",
		strings.ReplaceAll(key, "\n", "\r\n"): marker + "\r\n",
		strings.ReplaceAll(key, "\n", `\n`):   marker + `\n`,
		strings.ReplaceAll(key, "\n", " "):    marker + " ",
		"1 " + armour + "\n2 " + line + "\n":  "1 " + armour + "\n2 " + marker + "\n",
	} {
		if got := only(key).String(text); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestPromptsAreNotHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out screen
		w := only(value).Writer(&out)
		_, _ = io.WriteString(w, "Password: ")
		if out.String() != "Password: " {
			t.Fatalf("what begins no secret waits: %q", &out)
		}
		want := out.String()
		for _, prompt := range []string{"Press f", "\n", "or type fake-", "100%", "66"} {
			_, _ = io.WriteString(w, prompt)
			time.Sleep(2 * pause)
			want += prompt
			if out.String() != want {
				t.Fatalf("after a pause, %q is shown of %q", &out, want)
			}
		}
	})
}

func TestPausesShowOnlyAShortBeginning(t *testing.T) {
	for secret, shown := range map[string]int{
		"abcdefgh": 2, "fake-0123456789abcde": 5, "fake-" + strings.Repeat("0123456789", 9): maxShown,
	} {
		synctest.Test(t, func(t *testing.T) {
			set := only(secret)
			if got := written(t, set, time.Hour, strings.Split(secret+".", "")...); got != secret[:shown]+marker+"." {
				t.Errorf("typed slowly, it became %q", got)
			}
			for cut := shown + 1; cut < len(secret); cut++ {
				if got := written(t, set, time.Hour, secret[:cut], secret[cut:]); got != marker {
					t.Errorf("with a pause at %d, it became %q", cut, got)
				}
				if got := written(t, set, time.Hour, secret[:cut], "!",
					secret[:cut]); got != secret[:cut]+"!"+secret[:cut] {
					t.Errorf("a beginning with no end became %q", got)
				}
			}
		})
	}
}

func TestWhatIsHeldIsBounded(t *testing.T) {
	for _, filler := range []string{"\n", "ab", `\`} {
		var out screen
		w := New([]Secret{{"A", "abababab!"}, {"B", `\\\\\\\\\\\\\\\\\\\\\\\\!`}}).Writer(&out)
		text := "ababab" + strings.Repeat(filler, 5000)
		_, _ = io.WriteString(w, text)
		if len(out.String()) < len(text)-100 {
			t.Errorf("%q: %d of %d bytes were passed on", filler, len(out.String()), len(text))
		}
		_ = w.Close()
		if out.String() != text {
			t.Errorf("%q: the text changed", filler)
		}
	}
}

func TestLongestSecret(t *testing.T) {
	for _, secret := range []string{
		base64.StdEncoding.EncodeToString(noise(MaxLength))[:MaxLength], strings.Repeat("abcdefg", 500) + "!",
	} {
		text := wrap(hex.EncodeToString([]byte(secret)), 6000, "\n") + " " +
			base64.StdEncoding.EncodeToString([]byte(secret)) + " "
		synctest.Test(t, func(t *testing.T) {
			parts := append([]string{text + secret[:20]}, strings.Split(wrap(secret[20:], 7, "|"), "|")...)
			if got := written(t, only(secret), time.Hour, parts...); got != marker+" "+marker+" "+marker {
				t.Errorf("got %.80q", got)
			}
		})
	}
}

func TestRunningStreamLearnsOfNewSecrets(t *testing.T) {
	for cut := maxShown + 1; cut < len(value); cut++ {
		var secrets Registry
		var out screen
		w, far := secrets.Writer(&out), strings.Repeat("-", 1000)
		_, _ = io.WriteString(w, "12345678 ")
		secrets.Add([]Secret{{"KEY", value}})
		_, _ = io.WriteString(w, value[:cut])
		secrets.Add([]Secret{{"KEY", value}, {"LATE", "12345678"}})
		_, _ = io.WriteString(w, value[cut:]+far+"12345678"+far)
		_ = w.Close()
		if out.String() != "12345678 "+marker+far+"[secret:LATE]"+far {
			t.Fatalf("cut at %d: got %.80q", cut, &out)
		}
		set := secrets.Set()
		secrets.Add([]Secret{{"KEY", value}})
		if secrets.Set() != set {
			t.Fatal("a known secret made the Set grow")
		}
	}
}

func TestNoSecrets(t *testing.T) {
	if set := New(nil); set != nil || set.String(value) != value || written(t, set, 0, value) != value {
		t.Error("an empty Set does something")
	}
}

func TestTargetsErrorIsReturned(t *testing.T) {
	_, target := io.Pipe()
	_ = target.Close()
	w := only(value).Writer(target)
	if _, err := io.WriteString(w, "text."); !errors.Is(err, io.ErrClosedPipe) || !errors.Is(w.Close(), io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkWriter(b *testing.B) {
	for name, data := range map[string][]byte{
		"binary": noise(1 << 20),
		"base64": []byte(wrap(base64.StdEncoding.EncodeToString(noise(1<<16)), 76, "\n")),
		"hex":    []byte(hex.EncodeToString(noise(1 << 19))),
		"yes":    bytes.Repeat([]byte("f\n"), 1<<19),
		"dense":  bytes.Repeat([]byte("a line of the log with "+value+" in it, and some more text to fill it\n"), 1<<12),
		"log":    bytes.Repeat([]byte(`12:00:01 GET /files/a%20b?for=fake 200 "first \"try\""`+"\n"), 1<<14),
	} {
		for _, count := range []int{1, 20} {
			secrets := []Secret{{"KEY", value}}
			for i := 1; i < count; i++ {
				secrets = append(secrets, Secret{"OTHER", base64.StdEncoding.EncodeToString(noise(30 * i)[30*i-30:])})
			}
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				w := New(secrets).Writer(io.Discard)
				b.SetBytes(int64(len(data)))
				for b.Loop() {
					_, _ = w.Write(data)
				}
			})
		}
	}
}
