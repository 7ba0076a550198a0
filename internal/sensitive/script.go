package sensitive

import (
	"slices"
	"strings"
)

// InScript is Value for a command line, a line of a script or a rule. It passes what only speaks of a secret or stands
// for one, such as a pattern or a command's output: a hook that looks for secrets must go on working.
func InScript(text string) bool {
	start, end := findPrivateKey(text)
	lower := strings.ToLower(text)
	return start < end || hasToken(text) || stripLogins(text) != text || hasLogin(text) || hasMarker(lower, sureMarkers) ||
		hasAuthorization(lower) || hasPasswordOption(text) || hasField(text, isLiteralSecret)
}

// chosenWords name what a person makes up, and so may be any word.
var chosenWords = []string{"PW", "PSW", "PWD", "SECRET", "MNEMONIC", "AUTH"}

// isLiteralSecret judges the text after a field's name.
func isLiteralSecret(name, after string) bool {
	const shortestPhrase = 12
	field := fieldValue(after)
	if endsQuotation(after) || standsForValue(field) || !namesSecret(name, field) {
		return false
	}
	isChosen := func(word string) bool { return strings.Contains(word, "PASS") || slices.Contains(chosenWords, word) }
	isCode := len(field) < shortestPhrase || strings.ContainsAny(field, "_.")
	return !isPhrase(field) || strings.ContainsAny(field, digits) || !isCode || slices.ContainsFunc(wordsOf(name), isChosen)
}

// endsQuotation reports whether a text begins with a closing quote, as after the pattern in grep 'password=' FILE.
func endsQuotation(text string) bool {
	return strings.HasPrefix(text, "' ") || strings.HasPrefix(text, `" `)
}

// standsForValue reports whether a field is empty, or an option, a reference, an expression, a pattern or a path.
// A password can begin with such a sign too, but is then seldom a phrase.
func standsForValue(field string) bool {
	if field == "" || isReference(field) || strings.HasPrefix(field, "--") || field[0] == '`' {
		return true
	}
	_, arguments, isCall := strings.Cut(field, "(")
	isCall = isCall && strings.TrimLeft(arguments, digits) == arguments || strings.Contains(field, "[")
	return isPhrase(field) && (strings.ContainsAny(field[:1], "$*|().<{~^=/") || strings.HasPrefix(field, ":*") || isCall)
}

// hasAuthorization reports whether that header is given a value, with a scheme or without.
func hasAuthorization(lower string) bool {
	for _, after := range strings.Split(lower, "authorization")[1:] {
		after, isHeader := strings.CutPrefix(strings.TrimLeft(after, `"'\`), ":")
		if !isHeader || endsQuotation(after) {
			continue
		}
		for _, scheme := range []string{"bearer", "basic", "token"} {
			after = strings.TrimPrefix(strings.TrimLeft(after, ` "'\`), scheme+" ")
		}
		// In lower case, the name of any variable may look generated.
		if field := fieldValue(after); !standsForValue(field) && field[0] != '$' && field != "+" {
			return true
		}
	}
	return false
}

// passwordOptions take a password, though their names do not say so. Each has its program first.
var passwordOptions = []string{
	"curl -u", "curl --user", "mysql -p", "mysqldump -p", "mariadb -p", "sshpass -p", "login -p", "redis-cli -a",
}

func hasPasswordOption(text string) bool {
	if !strings.Contains(text, " -") {
		return false
	}
	for command := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(";|&\n", r) }) {
		for _, entry := range passwordOptions {
			program, option, _ := strings.Cut(entry, " ")
			before, arguments, runs := strings.Cut(command, program+" ")
			isWhole := strings.TrimRightFunc(before, isNameRune) == before && !strings.HasSuffix(before, "-l ") // as in ssh -l login
			if runs && isWhole && givesPassword(strings.Fields(arguments), program, option) {
				return true
			}
		}
	}
	return false
}

func givesPassword(arguments []string, program, option string) bool {
	for i, argument := range arguments {
		value, isOption := strings.CutPrefix(argument, option)
		// MySQL's clients ask for the password, unless it is joined to the option.
		if value == "" && i+1 < len(arguments) && !strings.HasPrefix(program, "m") {
			value = arguments[i+1]
		}
		if program == "curl" {
			var user string
			user, value, _ = strings.Cut(value, ":")
			isOption = isOption && (!strings.Contains(user, "$") || !Name(user)) // a token, with a filler for the password
		}
		if isOption && !standsForValue(fieldValue(value)) {
			return true
		}
	}
	return false
}
