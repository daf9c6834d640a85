count: 3
login: {user: guest, password: open-sesame}
pages:
  about.txt: "{{ .Chart.Name }} {{ .Chart.Version }} in {{ .Release.Namespace }}"
labels: {team: web}
update: null
