<dashboard version="1.1">
  <label>Start</label>
  <description>rulegen learns short detection rules from your traffic, and explains each of their alerts.</description>
  <row>
    <panel>
      <html>
        <ol>
          <li>Look at the sample flows below. If they are not explained, <a href="health">Health</a> says why.</li>
          <li>Learn from your own events: <code>rulegen learn DATA --for cim --out pack</code></li>
          <li>Upload the model and the rules:
            <code>rulegen deploy pack --to PROFILE --index NAME --schema cim --apply</code></li>
          <li>Enable the <a href="rules">rules</a>, and read their <a href="alerts">alerts</a>.</li>
        </ol>
      </html>
    </panel>
  </row>
  <row>
    <panel>
      <title>Synthetic flows: | inputlookup rulegen_demo | rulegenexplain model=demo</title>
      <table>
        <search>
          <query>| inputlookup rulegen_demo | rulegenexplain model=demo | sort 0 - rulegen_score
| table label rulegen_score rulegen_technique rulegen_summary rulegen_conditions</query>
          <earliest>-1m</earliest>
          <latest>now</latest>
        </search>
        <option name="drilldown">none</option>
      </table>
    </panel>
  </row>
</dashboard>
