package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPacedClientFinishesWhereThePlainOneFails(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	require.NoError(t, demo{refunds: 210, workers: 64, window: time.Second, out: &out}.run())

	assert.Regexp(t, `(?m)^done +\d+ +210$`, out.String())
	assert.Regexp(t, `(?m)^failed +[1-9]\d* +0$`, out.String())
	assert.Regexp(t, `(?m)^429s +[1-9]\d* +0$`, out.String())
	assert.Regexp(t, `(?m)^duplicates +0 +0$`, out.String())
}

func TestFailedPacedRefundIsAnError(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "POST /refunds", r.Method+" "+r.URL.Path)
		w.WriteHeader(http.StatusBadRequest)
	}))
	defer other.Close()

	var out strings.Builder
	err := demo{refunds: 3, workers: 1, url: other.URL + "/", out: &out}.run()

	require.ErrorContains(t, err, "400 Bad Request")
	assert.Regexp(t, `(?m)^failed +3 +3$`, out.String())
}
