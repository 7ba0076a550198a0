package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A unit is the spellings of one character of a form. Encoders disagree on
// which characters they escape, so each character is matched by itself.
type unit []string

// A form is one way to print a secret.
type form struct {
	marker string
	units  []unit
	// The first needed units make a match. The rest are scrubbed if they follow.
	needed int
	// base numbers the units across a Set.
	base int
}

const (
	// maxShown bounds the beginning that is shown when the output pauses.
	maxShown = 12
	// maxFormLength bounds the work for a byte: a secret that repeats itself has an attempt at every unit.
	maxFormLength = 1024
	// minLineLength is the length from which one line of a secret is a secret too.
	minLineLength = 32
)

// shown is how many units may be shown before it is known whether the rest follows.
func (f *form) shown() int { return min(f.needed/4, maxShown) }

func formsOf(secret Secret) []*form {
	text := strings.TrimSpace(secret.Value)
	if text == "" {
		return nil
	}
	var forms []*form
	add := func(needed []unit, optional ...unit) {
		forms = append(forms, pieces("[secret:"+secret.Name+"]", needed, optional)...)
	}
	known := map[string]unit{}
	add(textUnits(text, known))
	// One that is mistaken for a host comes back in lower case, in the refusal.
	if lower := strings.ToLower(text); lower != text &&
		strings.Trim(lower, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == "" {
		add(textUnits(lower, known))
	}
	add(hexUnits(secret.Value))
	for before := range 3 {
		needed, optional := base64Units(secret.Value, before)
		add(needed, optional...)
	}
	// Logs put a time before each line of a key, and grep picks one out.
	// The armour around it is the same for every key.
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != text && len(line) >= minLineLength && !strings.HasPrefix(line, "-----") {
			add(textUnits(line, known))
		}
	}
	return forms
}

// pieces makes one form of a short spelling, and several of a long one. They
// overlap, so that their matches join, and so that no pause shows a beginning between them.
func pieces(marker string, needed, optional []unit) (forms []*form) {
	for start := 0; start+maxFormLength < len(needed); start += maxFormLength - 2*maxShown {
		units := needed[start : start+maxFormLength]
		if !slices.ContainsFunc(forms, func(f *form) bool { return slices.EqualFunc(f.units, units, slices.Equal) }) {
			forms = append(forms, &form{marker: marker, units: units, needed: maxFormLength})
		}
	}
	if last := needed[max(0, len(needed)-maxFormLength):]; len(last) > 0 {
		forms = append(forms, &form{marker: marker, units: slices.Concat(last, optional), needed: len(last)})
	}
	return forms
}

// textUnits spells text as it is, and as URLs, JSON and shells escape it.
func textUnits(text string, known map[string]unit) []unit {
	units := make([]unit, 0, len(text))
	for text != "" {
		_, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if known[char] == nil {
			known[char] = escapes(char)
		}
		units, text = append(units, known[char]), text[size:]
	}
	return units
}

func escapes(char string) unit {
	r, _ := utf8.DecodeRuneInString(char)
	var wide []byte
	for _, half := range utf16.AppendRune(nil, r) {
		wide = append(wide, byte(half>>8), byte(half))
	}
	u := slices.Concat(unit{char}, inHex("%", []byte(char), 1), inHex(`\u`, wide, 2))
	if i := strings.IndexRune("\b\f\n\r\t", r); i >= 0 {
		u = append(u, `\`+"bfnrt"[i:i+1])
	} else if strings.ContainsRune(" !\"#$&'()*,/;<>?[\\]^`{|}~", r) {
		u = append(u, `\`+char)
	}
	if r < ' ' || r > '~' { // bash's $'…', which in the C locale takes each byte beyond ASCII too
		octal := ""
		for _, b := range []byte(char) {
			octal += fmt.Sprintf(`\%03o`, b)
		}
		u = append(u, octal)
	}
	switch r {
	case ' ':
		u = append(u, "+")
	case '\n':
		u = append(u, " ") // echo $KEY
	case '\'':
		u = append(u, `'\''`, `'"'"'`) // bash's set -x; dash, and Python's shlex
	}
	return u
}

// inHex spells data in both cases, with prefix before each group of so many bytes.
func inHex(prefix string, data []byte, group int) unit {
	var lower, upper string
	for part := range slices.Chunk(data, group) {
		digits := hex.EncodeToString(part)
		lower += prefix + digits
		upper += prefix + strings.ToUpper(digits)
	}
	return slices.Compact(unit{lower, upper})
}

// hexUnits spells value in hex, which od and openssl print with separators.
func hexUnits(value string) []unit {
	var known [256]unit
	units := []unit{inHex("", []byte{value[0]}, 1)}
	for _, b := range []byte(value[1:]) {
		if known[b] == nil {
			known[b] = slices.Concat(inHex("", []byte{b}, 1), inHex(" ", []byte{b}, 1), inHex(":", []byte{b}, 1))
		}
		units = append(units, known[b])
	}
	return units
}

const base64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

// base64Units spells value where it follows so many bytes of a group of three.
// The digits that value alone decides are needed. The next one shares its bits
// with whatever follows, and is optional like the padding.
func base64Units(value string, before int) (needed, optional []unit) {
	digits := base64.RawStdEncoding.EncodeToString(append(make([]byte, before), value...))
	first, bits := (8*before+5)/6, 8*(before+len(value))
	var known [256]unit
	for _, digit := range []byte(digits[first:max(first, bits/6)]) {
		if known[digit] == nil {
			known[digit] = base64Digit(digit)
		}
		needed = append(needed, known[digit])
	}
	if bits%6 == 0 {
		return needed, nil
	}
	var shared unit
	least := strings.IndexByte(base64Digits, digits[len(digits)-1])
	for _, digit := range []byte(base64Digits[least : least+1<<(6-bits%6)]) {
		shared = append(shared, base64Digit(digit)...)
	}
	return needed, append([]unit{shared}, slices.Repeat([]unit{{"="}}, 4-len(digits)%4)...)
}

// base64Digit spells a digit in both alphabets, and inside a URL or JSON.
func base64Digit(digit byte) unit {
	switch digit {
	case '+':
		return append(escapes("+"), "-")
	case '/':
		return append(escapes("/"), "_")
	}
	return unit{string(rune(digit))}
}
