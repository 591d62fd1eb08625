# Builtins that jaq lacks, or defines otherwise than jq does.
def nan: _nan;
def infinite: _infinite;
def isnan: isnumber and . != .;
def isinfinite: . == infinite or . == -infinite;
def isfinite: isnumber and (isinfinite | not);
def isnormal: isfinite and . != 0 and (isnan | not);
def finites: select(isfinite);
def normals: select(isnormal);
def _deleted($path):
  if $path == [] then null elif getpath($path[:-1]) == null then . else getpath($path) |= empty end;
def delpaths($paths): reduce ($paths | unique | reverse[]) as $path (.; _deleted($path));
def del(f): delpaths([path(f)]);
def pick(f): . as $whole | reduce path(f) as $path (null; setpath($path; $whole | getpath($path)));
def leaf_paths: paths(scalars);
def _reversed_array: reverse;
def reverse: if . == null then [] elif isstring then explode | _reversed_array | implode else _reversed_array end;
def _without_prefix($text): ltrimstr($text);
def _without_suffix($text): rtrimstr($text);
def ltrimstr($text): if isstring and ($text | isstring) then _without_prefix($text) end;
def rtrimstr($text): if isstring and ($text | isstring) then _without_suffix($text) end;
def flatten($depth): [.[] | if isarray and $depth > 0 then flatten($depth - 1)[] end];
def flatten: flatten(infinite);
def from_entries:
  reduce .[] as $entry ({};
    .[$entry | .key // .k // .name // .Name // .Key // .K | tostring] =
      ($entry | if has("value") then .value elif has("v") then .v else .Value end));
def with_entries(f): to_entries | map(f) | from_entries;
def _cell(text): if isstring then text elif . == null then "" elif . < [] then tojson
  else error("\(type) (\(tojson)) cannot be joined") end;
def join($separator): [.[] | ($separator // ""), _cell(.)] | .[1:] | add // "";
def _row: if isarray | not then error("\(type) (\(tojson)) is not an array, so it cannot be a row") end;
def @csv: _row | map(_cell("\"" + (. / "\"" | join("\"\"")) + "\"")) | join(",");
def @tsv:
  def swap($old; $new): . / $old | join($new);
  _row | map(_cell(swap("\\"; "\\\\") | swap("\t"; "\\t") | swap("\n"; "\\n") | swap("\r"; "\\r"))) | join("\t");
def IN(source): . as $value | any(source; . == $value);
def IN(source; other): any(source | IN(other); .);
def INDEX(source; key): reduce source as $row ({}; .[$row | key | tostring] = $row);
def INDEX(key): INDEX(.[]; key);
def tostream:
  def events($path):
    if . < [] or length == 0 then [$path, .]
    else keys_unsorted as $keys | ($keys[] as $key | .[$key] | events($path + [$key])), [$path + $keys[-1:]] end;
  events([]);
def fromstream(events):
  foreach events as $event ({};
    if .complete then {} end
    | if $event | length == 2 then .value |= setpath($event[0]; $event[1]) end
    | .complete = (($event[0] | length) + ($event | length) == 2);
    select(.complete).value);
def debug: (["DEBUG:", .] | tojson + "\n" | stderr_empty), .;
def debug(messages): (messages | debug | empty), .;
def halt_error($status): (if isstring | not then tojson + "\n" end | stderr_empty), halt($status);
def halt_error: halt_error(5);
def input: first(inputs, error("No more inputs"));
