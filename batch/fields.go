package batch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ratepace/ratepace/internal/outbound"
)

var errIDType = errors.New("the id must be a string or a number")

// fields are the members of an input line. Any others are the user's own.
type fields struct {
	ID       json.RawMessage            `json:"id"`
	CustomID json.RawMessage            `json:"custom_id"`
	Method   string                     `json:"method"`
	URL      string                     `json:"url"`
	Headers  map[string]json.RawMessage `json:"headers"`
	Body     json.RawMessage            `json:"body"`
}

func decodeFields(text []byte) (*fields, error) {
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("not UTF-8 text: save the file as UTF-8")
	}
	if text[0] != '{' {
		return nil, errors.New(`not a JSON object: each line must be one, as in {"url":"/refunds"}`)
	}
	var f fields
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.DisallowUnknownFields() // so that only a line with some pays for checkNames
	err := dec.Decode(&f)
	extra := err != nil
	if extra {
		err = json.NewDecoder(bytes.NewReader(text)).Decode(&f)
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("%q cannot be a JSON %s", e.Field, e.Value)
	}
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("invalid JSON at byte %d: %w", e.Offset, e)
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("invalid JSON: the object does not end on this line")
	case err != nil:
		return nil, err
	case dec.InputOffset() < int64(len(text)):
		return nil, fmt.Errorf("invalid JSON at byte %d: text follows the object; put each on a line of its own", dec.InputOffset()+1)
	case extra:
		return &f, f.checkNames(text)
	}
	return &f, nil
}

// checkNames refuses a member of text that seems meant for a part of the request
// that f lacks. Ignoring a misspelt "body" would send an empty request.
func (f *fields) checkNames(text []byte) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		var meant string
		switch lower := strings.ToLower(name); {
		case f.Method == "" && isTypo(lower, "method"):
			meant = "method"
		case f.Headers == nil && isTypo(lower, "headers"):
			meant = "headers"
		case f.Body == nil && (isTypo(lower, "body") || lower == "data" || lower == "json" || lower == "payload"):
			meant = "body"
		case !strings.Contains(f.URL, "?") && (lower == "params" || lower == "query"):
			meant = "url"
		default:
			continue
		}
		return fmt.Errorf("unknown field %q would not be sent: put it in %q, or if it is a note of your own, rename it", name, meant)
	}
	return nil
}

// isTypo reports whether s is word with one letter added, dropped or changed,
// or with two neighbours swapped.
func isTypo(s, word string) bool {
	for s != "" && word != "" && s[0] == word[0] {
		s, word = s[1:], word[1:]
	}
	if s == "" || word == "" {
		return len(s)+len(word) == 1
	}
	swapped := len(word) > 1 && s == word[1:2]+word[:1]+word[2:]
	return swapped || s[1:] == word || s == word[1:] || s[1:] == word[1:]
}

func present(value json.RawMessage) bool {
	return len(value) > 0 && string(value) != "null"
}

// scalar returns the text of a JSON string, or a number as it is written.
func scalar(value json.RawMessage) (text string, ok bool) {
	if value[0] == '"' {
		return text, json.Unmarshal(value, &text) == nil
	}
	return string(value), value[0] == '-' || '0' <= value[0] && value[0] <= '9'
}

func (f *fields) id(lineNumber int) (string, error) {
	for _, value := range []json.RawMessage{f.ID, f.CustomID} {
		if !present(value) {
			continue
		}
		id, ok := scalar(value)
		if !ok {
			return "", errIDType
		}
		if id != "" {
			return id, nil
		}
	}
	return strconv.Itoa(lineNumber), nil
}

func (f *fields) header() (http.Header, error) {
	h := http.Header{}
	for _, name := range slices.Sorted(maps.Keys(f.Headers)) {
		value, ok := scalar(f.Headers[name])
		if err := outbound.AddHeader(h, name, value); err != nil {
			return nil, err
		}
		if !ok {
			return nil, fmt.Errorf("header %s must be a string or a number", name)
		}
	}
	return h, nil
}
