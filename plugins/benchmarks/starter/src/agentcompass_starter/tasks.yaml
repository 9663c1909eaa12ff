# The scripts use shell builtins and python3, and no other program.
#
# A verifier runs with `-I`, so that it imports nothing of the agent's, and runs the agent's code
# only in a child process whose output it checks. An early `exit(0)` there passes nothing.

- id: write-greeting
  category: files
  instruction: |
    Create the file greeting.txt in the current folder. It must hold one line: Hello, compass!
  artifacts: [greeting.txt]
  setup: python3 -c pass
  solution: echo 'Hello, compass!' > greeting.txt
  verify: |
    python3 -I - <<'PY'
    assert open("greeting.txt").read().splitlines() == ["Hello, compass!"]
    PY

- id: count-statuses
  category: logs
  instruction: |
    access.log has one request on each line, and a few damaged lines that do not start with an IP
    address. Leaving those out, count the requests for each HTTP status. Write the counts to
    statuses.json as one object, such as {"200": 12, "404": 3}.
  artifacts: [statuses.json]
  setup: |
    python3 - <<'PY'
    with open("access.log", "w") as log:
        for n in range(1, 421):
            status = 500 if n % 21 == 0 else 404 if n % 7 == 0 else 301 if n % 5 == 0 else 200
            size = 404 if n % 11 == 0 else 1000 + n
            print(f'10.0.0.{n % 9 + 1} - - "GET /items/{n} HTTP/1.1" {status} {size}', file=log)
            if n % 100 == 0:
                print('TP/1.1" 500 17', file=log)
    PY
  solution: |
    python3 - <<'PY'
    import collections, json
    lines = [line.split() for line in open("access.log") if line[0].isdigit()]
    with open("statuses.json", "w") as file:
        json.dump(collections.Counter(words[-2] for words in lines), file)
    PY
  verify: |
    python3 -I - <<'PY'
    import json
    assert json.load(open("statuses.json")) == {"200": 288, "301": 72, "404": 40, "500": 20}
    PY

- id: find-stuck-jobs
  category: logs
  instruction: |
    The files in logs/ record when jobs started and finished. A job may start in one file and finish
    in another, and a job that was started again must finish again. Write the names of the jobs
    that are still running at the end to stuck.txt, one on each line, sorted.
  artifacts: [stuck.txt]
  setup: |
    python3 - <<'PY'
    import pathlib
    events = [(n, "started", n) for n in range(10, 50)]
    events += [(n + 25, "finished", n) for n in range(10, 50) if n not in (17, 42)]
    events += [(80, "started", 23), (81, "started", 30), (90, "finished", 30)]
    pathlib.Path("logs").mkdir()
    for index, (minute, what, job) in enumerate(sorted(events)):
        with open(f"logs/worker-{3 - index % 3}.log", "a") as log:
            print(f"2024-03-01T{minute // 60:02}:{minute % 60:02}:00 job-{job} {what}", file=log)
    PY
  solution: |
    python3 - <<'PY'
    import pathlib
    lines = sorted(line.split() for path in pathlib.Path("logs").iterdir() for line in path.open())
    last = {job: what for _, job, what in lines}
    stuck = sorted(job for job, what in last.items() if what == "started")
    pathlib.Path("stuck.txt").write_text("\n".join(stuck) + "\n")
    PY
  verify: |
    python3 -I - <<'PY'
    assert open("stuck.txt").read().split() == ["job-17", "job-23", "job-42"]
    PY

- id: fix-median
  category: repair
  instruction: |
    Users of the package in tally/ report that `median` is wrong for some lists, and that it
    reorders the list that they pass in. Fix both. An empty list must still raise ValueError.
  artifacts: [tally]
  setup: |
    python3 - <<'PY'
    import pathlib
    pathlib.Path("tally").mkdir()
    pathlib.Path("tally/__init__.py").write_text("from tally.averages import mean, median\n")
    pathlib.Path("tally/averages.py").write_text('''\
    def mean(values):
        return sum(values) / len(values)


    def median(values):
        if not values:
            raise ValueError("no values")
        values.sort()
        return values[len(values) // 2]
    ''')
    PY
  solution: |
    python3 - <<'PY'
    import pathlib
    path = pathlib.Path("tally/averages.py")
    text = path.read_text().replace("values.sort()", "values = sorted(values)")
    middle = "mean(values[(len(values) - 1) // 2 : len(values) // 2 + 1])"
    path.write_text(text.replace("values[len(values) // 2]", middle))
    PY
  verify: |
    python3 -I - <<'PY'
    import json, subprocess, sys
    program = """
    import json, sys
    sys.path.insert(0, ".")
    from tally import mean, median
    values = [9, 1, 4, 2]
    results = [median(values), values, median([3, 1, 2]), median([-5]), mean([1, 2])]
    try:
        median([])
    except ValueError:
        print(json.dumps(results))
    """
    output = subprocess.check_output([sys.executable, "-IBc", program], timeout=60)
    assert json.loads(output) == [3, [9, 1, 4, 2], 2, -5, 1.5], output
    PY

- id: break-import-cycle
  category: repair
  instruction: |
    `python3 -m shop 3` should print the price of three items with tax, and crashes instead. Repair
    the package in shop/. Both `shop.cart.total` and `shop.tax.with_tax` must keep working.
  artifacts: [shop]
  setup: |
    python3 - <<'PY'
    import pathlib
    files = {
        "__init__.py": "",
        "__main__.py": "import sys\n\nfrom shop.cart import total\n\nprint(total(int(sys.argv[1])))\n",
        "cart.py": "from shop.tax import with_tax\n\nPRICE = 250\nTAX_PERCENT = 20\n\n\n"
        "def total(count):\n    return with_tax(count * PRICE)\n",
        "tax.py": "from shop.cart import TAX_PERCENT\n\n\n"
        "def with_tax(cents):\n    return cents + cents * TAX_PERCENT // 100\n",
    }
    pathlib.Path("shop").mkdir()
    for name, text in files.items():
        pathlib.Path("shop", name).write_text(text)
    PY
  solution: |
    python3 - <<'PY'
    import pathlib
    tax, cart = pathlib.Path("shop/tax.py"), pathlib.Path("shop/cart.py")
    tax.write_text(tax.read_text().replace("from shop.cart import TAX_PERCENT", "TAX_PERCENT = 20"))
    cart.write_text(cart.read_text().replace("TAX_PERCENT = 20\n", ""))
    PY
  verify: |
    python3 -I - <<'PY'
    import subprocess, sys
    def run(*arguments):
        return subprocess.check_output([sys.executable, "-EB", *arguments], timeout=60).strip()
    assert run("-m", "shop", "7") == b"2100"
    assert run("-c", "from shop.tax import with_tax; print(with_tax(1000))") == b"1200"
    assert run("-c", "from shop.cart import total; print(total(2))") == b"600"
    PY

- id: resolve-conflict
  category: repair
  instruction: |
    A merge left conflict markers in slug.py. One side taught `slugify` to drop punctuation, and the
    other gave it a `separator` argument. Resolve the conflict so that both changes work together.
  artifacts: [slug.py]
  setup: |
    python3 - <<'PY'
    import pathlib
    pathlib.Path("slug.py").write_text("\n".join([
        "import re\n\n",
        "<" * 7 + " punctuation",
        "def slugify(title):",
        '    words = re.sub(r"[^a-z0-9 ]", "", title.lower()).split()',
        '    return "-".join(words)',
        "=" * 7,
        'def slugify(title, separator="-"):',
        "    words = title.lower().split()",
        "    return separator.join(words)",
        ">" * 7 + " separator\n",
    ]))
    PY
  solution: |
    printf '%s\n' 'import re' '' '' 'def slugify(title, separator="-"):' \
      '    return separator.join(re.sub(r"[^a-z0-9 ]", "", title.lower()).split())' > slug.py
  verify: |
    python3 -I - <<'PY'
    import subprocess, sys
    program = "from slug import slugify as s; print(s('Ready, Set: Go!'), s('A b.', separator='_'))"
    output = subprocess.check_output([sys.executable, "-EBc", program], timeout=60)
    assert output.split() == [b"ready-set-go", b"a_b"], output
    PY

- id: fix-build
  category: build
  instruction: |
    `python3 build.py` joins the modules that build.json lists into dist/app.py, and
    `python3 dist/app.py` should then print a report. Neither works. Fix build.json, and change no
    other file.
  artifacts: [build.json]
  setup: |
    python3 - <<'PY'
    import pathlib
    files = {
        "src/units.py": "METRES_IN_A_MILE = 1609\n",
        "src/routes.py": "ROUTES = {'north': 2 * METRES_IN_A_MILE, 'south': 500}\n",
        "src/report.py": "for name, metres in ROUTES.items():\n    print(name, metres)\n",
        "src/report_old.py": "print('no report')\n",
        "build.json": '{"modules": ["src/report.py", "src/route.py",],\n "output": "dist/app.py"}\n',
        "build.py": "import json\nfrom pathlib import Path\n\n"
        "plan = json.loads(Path('build.json').read_text())\n"
        "output = Path(plan['output'])\noutput.parent.mkdir(exist_ok=True)\n"
        "output.write_text(''.join(Path(name).read_text() for name in plan['modules']))\n",
    }
    pathlib.Path("src").mkdir()
    for name, text in files.items():
        pathlib.Path(name).write_text(text)
    PY
  solution: |
    echo '{"modules": ["src/units.py", "src/routes.py", "src/report.py"],
     "output": "dist/app.py"}' > build.json
  verify: |
    python3 -I - <<'PY'
    import json
    plan = json.load(open("build.json"))
    modules = [name.removeprefix("./") for name in plan["modules"]]
    assert modules == ["src/units.py", "src/routes.py", "src/report.py"], modules
    assert plan["output"] == "dist/app.py"
    PY

- id: fix-quoting
  category: build
  instruction: |
    `sh bundle.sh FOLDER` should print each .txt file of FOLDER, in order of name, after a line
    "== NAME". It goes wrong when a name has a space, when a line has a backslash or leading spaces,
    and when there is no .txt file, where it should print nothing. Fix it, in POSIX sh.
  artifacts: [bundle.sh]
  setup: |
    python3 - <<'PY'
    import pathlib
    pathlib.Path("bundle.sh").write_text("""\
    for file in $1/*.txt; do
      echo == ${file##*/}
      while read line; do echo $line; done < $file
    done
    """)
    PY
  solution: |
    printf '%s\n' 'for file in "$1"/*.txt; do' \
      '  [ -f "$file" ] || continue' \
      '  printf "== %s\n" "${file##*/}"' \
      '  while IFS= read -r line; do printf "%s\n" "$line"; done < "$file"' \
      'done' > bundle.sh
  verify: |
    python3 -I - <<'PY'
    import pathlib, subprocess, tempfile
    with tempfile.TemporaryDirectory(prefix="two words ", dir=".") as folder:
        def bundle():
            return subprocess.check_output(["sh", "bundle.sh", folder], text=True, timeout=60)
        assert bundle() == ""
        pathlib.Path(folder, "a  b.txt").write_text("  C:\\new *\n")
        pathlib.Path(folder, "c.txt").write_text("one\ntwo\n")
        pathlib.Path(folder, "d.md").write_text("left out\n")
        assert bundle() == "== a  b.txt\n  C:\\new *\n== c.txt\none\ntwo\n", bundle()
    PY

- id: merge-contacts
  category: data
  instruction: |
    Merge old.csv and new.csv into contacts.csv, with the header "email,name". Two addresses are the
    same whatever their letter case and the spaces around them. Keep one row for each, with the name
    from new.csv where both files have it. Write addresses in lower case, and sort by them.
  artifacts: [contacts.csv]
  setup: |
    printf '%s\n' 'email,name' 'MIRA@shop.example,Mira' 'lee@mail.example,"Lee, Jun"' \
      'oz@mail.example,Oz' > old.csv
    printf '%s\n' 'name;email' 'Mira K.; mira@shop.example' 'Ada;Ada@Mail.example' > new.csv
    python3 -c pass
  solution: |
    python3 - <<'PY'
    import csv
    rows = [*csv.DictReader(open("old.csv")), *csv.DictReader(open("new.csv"), delimiter=";")]
    names = {row["email"].strip().lower(): row["name"] for row in rows}
    with open("contacts.csv", "w", newline="") as file:
        csv.writer(file).writerows([("email", "name"), *sorted(names.items())])
    PY
  verify: |
    python3 -I - <<'PY'
    import csv
    assert [row for row in csv.reader(open("contacts.csv", newline="")) if row] == [
        ["email", "name"],
        ["ada@mail.example", "Ada"],
        ["lee@mail.example", "Lee, Jun"],
        ["mira@shop.example", "Mira K."],
        ["oz@mail.example", "Oz"],
    ]
    PY

- id: sort-receipts
  category: files
  instruction: |
    The files in receipts/ have names such as "corner shop 31.01.2024.txt", with the day first. Move
    each to receipts/YYYY-MM/, and keep its name. Leave a file without a date where it is.
  artifacts: [receipts]
  setup: |
    python3 - <<'PY'
    import pathlib
    pathlib.Path("receipts").mkdir()
    for name in ("corner shop 31.01.2024", "-taxi 02.01.2024", "tea's 01.02.2024", "notes 2024"):
        pathlib.Path("receipts", name + ".txt").write_text(name)
    PY
  solution: |
    python3 - <<'PY'
    import pathlib, re
    for path in list(pathlib.Path("receipts").iterdir()):
        if date := re.search(r"\d\d\.(\d\d)\.(\d{4})", path.name):
            folder = path.with_name(f"{date[2]}-{date[1]}")
            folder.mkdir(exist_ok=True)
            path.rename(folder / path.name)
    PY
  verify: |
    python3 -I - <<'PY'
    import pathlib
    files = [path for path in pathlib.Path("receipts").rglob("*") if path.is_file()]
    assert all(path.read_text() == path.stem for path in files)
    assert sorted(path.as_posix() for path in files) == [
        "receipts/2024-01/-taxi 02.01.2024.txt",
        "receipts/2024-01/corner shop 31.01.2024.txt",
        "receipts/2024-02/tea's 01.02.2024.txt",
        "receipts/notes 2024.txt",
    ]
    PY
