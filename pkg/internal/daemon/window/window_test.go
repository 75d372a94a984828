package window

import (
	"strings"
	"testing"
	"time"
)

func TestNextOpening(t *testing.T) {
	night := Spec{Days: []string{"Fri-Sun"}, Start: "22:00", End: "04:00"}
	berlin := func(start, end string) Spec {
		return Spec{Days: []string{"sunday"}, Start: start, End: end, Zone: "Europe/Berlin"}
	}
	// 2026-01-02 is a Friday. Berlin's clocks change on 2026-03-29 and 2026-10-25.
	for name, c := range map[string]struct {
		spec      Spec
		now, want string
	}{
		"before":                          {night, "2026-01-02 21:59:30", "2026-01-02 22:00:00"},
		"at the start":                    {night, "2026-01-02 22:00:00", "2026-01-02 22:00:00"},
		"past midnight of the last day":   {night, "2026-01-05 03:59:59", "2026-01-05 03:59:59"},
		"at the end":                      {night, "2026-01-05 04:00:00", "2026-01-09 22:00:00"},
		"morning of the first day":        {night, "2026-01-02 01:00:00", "2026-01-02 22:00:00"},
		"whole day":                       {Spec{Start: "00:00", End: "24:00"}, "2026-01-02 23:59:59", "2026-01-02 23:59:59"},
		"until midnight":                  {Spec{Start: "23:00", End: "00:00"}, "2026-01-02 00:00:00", "2026-01-02 23:00:00"},
		"winter time":                     {berlin("05:00", "06:00"), "2026-03-21 12:00:00", "2026-03-22 04:00:00"},
		"summer time":                     {berlin("05:00", "06:00"), "2026-03-28 12:00:00", "2026-03-29 03:00:00"},
		"start in the skipped hour":       {berlin("02:30", "04:00"), "2026-03-28 12:00:00", "2026-03-29 01:00:00"},
		"all in the skipped hour":         {berlin("02:00", "03:00"), "2026-03-28 12:00:00", "2026-04-05 00:00:00"},
		"second pass of a repeated hour":  {berlin("02:00", "03:00"), "2026-10-25 01:30:00", "2026-10-25 01:30:00"},
		"the day is that of the zone":     {Spec{Days: []string{"Sat"}, Start: "01:00", End: "02:00", Zone: "Asia/Tokyo"}, "2026-01-02 00:00:00", "2026-01-02 16:00:00"},
		"zone with a half-hour of offset": {Spec{Start: "12:00", End: "13:00", Zone: "Asia/Kolkata"}, "2026-01-02 00:00:00", "2026-01-02 06:30:00"},
	} {
		w, err := Parse(c.spec)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		now, err := time.Parse(time.DateTime, c.now)
		if err != nil {
			t.Fatal(err)
		}
		if got := (Set{w}).Next(now).Format(time.DateTime); got != c.want {
			t.Errorf("%s: next opening is %s, want %s", name, got, c.want)
		}
	}
}

func TestNoWindowIsAlwaysOpen(t *testing.T) {
	if !(Set{}).Open(time.Now()) {
		t.Error("an empty set is closed")
	}
}

func TestBadSpecNamesItsField(t *testing.T) {
	for _, c := range []struct {
		spec Spec
		want string
	}{
		{Spec{Days: []string{"Mon-Fry"}, Start: "01:00", End: "02:00"}, "days:"},
		{Spec{End: "02:00"}, "start:"},
		{Spec{Start: "01:00", End: "25:00"}, "end:"},
		{Spec{Start: "01:00", End: "01:00"}, "start and end"},
		{Spec{Start: "01:00", End: "02:00", Zone: "Europe/Berlln"}, "zone:"},
	} {
		if _, err := Parse(c.spec); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("Parse(%v) = %v, want %s", c.spec, err, c.want)
		}
	}
}

func TestTwoSetsMayBeOpenTogetherOnlyInSummer(t *testing.T) {
	parse := func(spec Spec) Set {
		s, err := ParseAll([]Spec{spec})
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	berlin, winter := parse(Spec{Start: "12:00", End: "13:00", Zone: "Europe/Berlin"}), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	got, _ := berlin.NextWith(parse(Spec{Start: "10:30", End: "11:00"}), winter)
	if want := time.Date(2026, 3, 29, 10, 30, 0, 0, time.UTC); !got.Equal(want) {
		t.Errorf("both are open at %s, want %s", got, want)
	}
	if got, found := berlin.NextWith(parse(Spec{Start: "15:00", End: "16:00"}), winter); found {
		t.Errorf("both are open at %s, want never", got)
	}
}
