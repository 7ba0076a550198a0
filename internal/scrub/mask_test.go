package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
)

var (
	prefixed = Swap{"fk_live_Zq81Lm0RtY7uVb3NcX5dWe9H", "fk_live_Bo62Ui9EaS4hGd7PyT1lFr8M"}
	bare     = Swap{"q7/Zq81+m0RtY7uVb3NcX5dWe9HgA2s=", "Bo62Ui9EaS4hGd7PyT1lFr8MzC0xQn5V"}
)

// masked passes parts through a stream, and returns what came out before the end and what at it.
func masked(m *Mask, parts ...string) (early, late string) {
	s := m.Stream()
	defer s.Close()
	for _, part := range parts {
		early += string(s.Next([]byte(part)))
	}
	return early, string(s.Flush())
}

func TestMaskSpellsTheStandInAsTheValueWasSpelled(t *testing.T) {
	inBase64 := func(before string) func(string) string {
		return func(text string) string { return base64.StdEncoding.EncodeToString([]byte(before + text)) }
	}
	for _, swap := range []Swap{prefixed, bare} {
		m := NewMask([]Swap{{"another secret", "its own stand-"}, swap})
		for _, spell := range []func(string) string{
			func(text string) string { return text + text },
			func(text string) string { return hex.EncodeToString([]byte(text)) },
			inBase64(""), inBase64("me:"),
		} {
			text, want := "<"+spell(swap.Value)+">", "<"+spell(swap.StandIn)+">"
			if got := m.String(text); got != want {
				t.Errorf("%q became %q", text, got)
			}
			for cut := range len(text) {
				if got, _ := masked(m, text[:cut], text[cut:]); got != want {
					t.Errorf("%q, cut at %d, became %q", text, cut, got)
				}
			}
		}
	}
}

func TestMaskFillsOtherSpellings(t *testing.T) {
	m := NewMask([]Swap{bare})
	for text, want := range map[string]string{
		url.QueryEscape(bare.Value):            "Bo" + strings.Repeat("A", 36),
		bare.Value[:9] + "\n" + bare.Value[9:]: bare.StandIn[:9] + "\n" + strings.Repeat("A", 22) + "=",
	} {
		if got, _ := masked(m, strings.Split(text, "")...); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestMaskShowsNoBeginningInAPause(t *testing.T) {
	for swap, public := range map[Swap]int{prefixed: len("fk_live_"), bare: 0} {
		for cut := range len(swap.Value) {
			if early, _ := masked(NewMask([]Swap{swap}), strings.Split(swap.Value[:cut], "")...); len(early) > public {
				t.Errorf("%q came out", early)
			}
		}
	}
}

func TestWhatAMaskHoldsDoesNotConfirmAGuess(t *testing.T) {
	for _, swap := range []Swap{prefixed, bare} {
		m := NewMask([]Swap{swap})
		for _, text := range []string{swap.Value, base64.StdEncoding.EncodeToString([]byte(swap.Value)), hex.EncodeToString([]byte(swap.Value))} {
			for cut := 20; cut < len(swap.Value)-1; cut++ {
				for _, after := range []string{"", "\n", "\n\n", ",", strings.Repeat("\n ", 20), strings.Repeat("x", m.Reach())} {
					right, _ := masked(m, "<"+text[:cut+1]+after)
					wrong, _ := masked(m, "<"+text[:cut]+"x"+after)
					if len(right) != len(wrong) {
						t.Fatalf("a right guess shows %.60q, and a wrong one %.60q", right, wrong)
					}
				}
			}
		}
	}
}

func TestMaskHoldsNothingOrdinary(t *testing.T) {
	m := NewMask([]Swap{prefixed})
	for _, text := range []string{
		"if", "100%", "66", "of\n", "data: " + prefixed.StandIn + "\r\n\r\n", `"` + prefixed.StandIn + `"`, "key " + prefixed.Value,
	} {
		for cut := range len(text) {
			if _, late := masked(m, text[:cut], text[cut:]); late != "" {
				t.Errorf("of %q, cut at %d, %q waits", text, cut, late)
			}
		}
	}
	if _, late := masked(NewMask([]Swap{bare}), "faq\n"); late != "" {
		t.Errorf("%q waits", late)
	}
	if _, late := masked(m, strings.Split(strings.Repeat("fk_live_", 1000), "")...); len(late) > m.Reach() {
		t.Errorf("%d bytes wait", len(late))
	}
}

func TestMaskOfALongValue(t *testing.T) {
	text := base64.StdEncoding.EncodeToString(noise(6000))
	swap := Swap{text[:4000], text[4000:]}
	if got, _ := masked(NewMask([]Swap{swap}), strings.Split(swap.Value, "")...); got != swap.StandIn {
		t.Errorf("it differs at %d", commonLength(got, swap.StandIn))
	}
}

// FuzzMask checks that however a text is cut, just the bytes that the reference finds can change, and no secret is left.
func FuzzMask(f *testing.F) {
	for seed := range uint64(50) {
		f.Add(seed)
	}
	m, secrets := NewMask([]Swap{prefixed, bare}), []Secret{{"A", prefixed.Value}, {"B", bare.Value}}
	set := New(secrets)
	f.Fuzz(func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := ""
		for range 4 {
			form := []func([]byte) string{
				func(data []byte) string { return string(data) },
				func(data []byte) string { return url.QueryEscape(string(data)) },
				func(data []byte) string {
					return base64.URLEncoding.EncodeToString(append(make([]byte, random.IntN(3)), data...))
				},
				hex.EncodeToString,
			}[random.IntN(4)]([]byte(secrets[random.IntN(2)].Value))
			text += form[:min(len(form), random.IntN(2*len(form)))] + []string{"", ",", "\n", "\n\n"}[random.IntN(4)]
		}
		var parts []string
		for rest := text; rest != ""; rest = rest[len(parts[len(parts)-1]):] {
			parts = append(parts, rest[:min(len(rest), 1+random.IntN(20))])
		}
		early, late := masked(m, parts...)
		got := early + late
		if len(got) != len(text) || set.String(got) != got {
			t.Fatalf("%q became %q", parts, got)
		}
		for i, covered := range reference(secrets, text) {
			if !covered && got[i] != text[i] {
				t.Fatalf("%q became %q", parts, got)
			}
		}
	})
}

func BenchmarkMask(b *testing.B) {
	for name, data := range map[string][]byte{
		"binary": noise(32 << 10), "base64": []byte(base64.StdEncoding.EncodeToString(noise(24 << 10))),
	} {
		b.Run(name, func(b *testing.B) {
			s := NewMask([]Swap{prefixed, bare}).Stream()
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				s.Next(data)
			}
		})
	}
}
